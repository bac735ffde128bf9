//! Events, as perf spells them: see perf-list(1).
//!
//! ```text
//! list   = (event | [NAME] "{" list "}" [":" MODIFIERS]) ["," list]
//! event  = (NAME | "r" HEX | SYSTEM ":" TRACEPOINT | "mem:" ADDRESS ["/" LENGTH] [":" ACCESS] |
//! PMU)
//!          ["/" TERMS "/"] [[":"] MODIFIERS]
//! ```

mod modifiers;
mod names;
mod pmu;
mod spec;
mod terms;
pub(crate) mod tracepoint;

use alloc::vec;
use alloc::vec::Vec;

use perf_regs_events::pmu::BREAKPOINT;

pub(crate) use self::pmu::has_pmu;
pub use self::spec::{CallGraph, Spec, Tracepoint};
use crate::failure::Result;
pub use crate::options::Rate;
use crate::text::number;

/// The events that `text` names. A group's members follow its leader.
pub fn parse(text: &str) -> Result<Vec<Spec>> {
    let mut parser = Parser(text.trim_ascii());
    let list = parser.list(false).and_then(|list| match parser.0 {
        "" => Ok(list),
        rest => Err(failure!("`{rest}` is left over")),
    });
    list.map_err(|failure| failure!("cannot use the event `{text}`: {}", failure.text))
}

/// What has not been read yet.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn take(&mut self, mark: &str) -> bool {
        let is_there = self.0.get(..mark.len()).is_some_and(|it| it.eq_ignore_ascii_case(mark));
        if is_there {
            self.0 = self.0[mark.len()..].trim_ascii_start();
        }
        is_there
    }

    fn until(&mut self, marks: &[u8]) -> &'a str {
        let word;
        let end = self.0.bytes().position(|byte| marks.contains(&byte));
        (word, self.0) = self.0.split_at(end.unwrap_or(self.0.len()));
        word.trim_ascii()
    }

    fn word(&mut self) -> &'a str {
        self.until(b",:/{}")
    }

    /// Takes a colon and the word after it, if that is `wanted`.
    fn after_colon(&mut self, wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        let mut ahead = Self(self.0);
        let word = ahead.take(":").then(|| ahead.word()).filter(|word| wanted(word))?;
        self.0 = ahead.0;
        Some(word)
    }

    fn list(&mut self, is_in_group: bool) -> Result<Vec<Spec>> {
        let mut all = Vec::new();
        loop {
            let mut ahead = Self(self.0);
            ahead.word();
            if !is_in_group && ahead.take("{") {
                self.0 = ahead.0;
                all.extend(self.group()?);
            } else {
                all.extend(self.event()?);
            }
            if !self.take(",") {
                return Ok(all);
            }
        }
    }

    fn group(&mut self) -> Result<Vec<Spec>> {
        let mut members = self.list(true)?;
        if !self.take("}") {
            fail!("a group ends with `}}`");
        }
        let letters = self.after_colon(|_| true).unwrap_or_default();
        for (index, spec) in members.iter_mut().enumerate() {
            spec.is_member = index > 0;
            modifiers::apply(spec, letters, true)?;
        }
        Ok(members)
    }

    /// A pattern of tracepoints or of PMUs may name several.
    fn event(&mut self) -> Result<Vec<Spec>> {
        let start = self.0;
        let mut specs = if self.take("mem:") { vec![self.breakpoint()?] } else { self.named()? };
        let has_terms = self.take("/");
        let terms = if has_terms { self.until(b"/") } else { "" };
        if has_terms && !self.take("/") {
            fail!("its terms end with `/`");
        }
        let letters = if self.take(":") || has_terms { self.word() } else { "" };
        for spec in &mut specs {
            // A tracepoint has its name already, since a pattern stands for many.
            if spec.name.is_empty() {
                spec.name = start[..start.len() - self.0.len()].trim_ascii().into();
            }
            terms::apply(spec, terms)?;
            modifiers::apply(spec, letters, false)?;
        }
        Ok(specs)
    }

    fn named(&mut self) -> Result<Vec<Spec>> {
        let name = self.word();
        let known = names::find(name).map(|(kind, config)| Spec::new(kind, config));
        let mut found = Vec::from_iter(known);
        if found.is_empty() && self.0.starts_with('/') {
            found = pmu::named(name);
        }
        if found.is_empty() {
            found = pmu::with_event(name)?;
        }
        match self.after_colon(|word| found.is_empty() || !modifiers::are_all(word)) {
            Some(event) if found.is_empty() || event.len() > 3 => tracepoint::find(name, event),
            Some(letters) => Err(modifiers::unknown(letters)),
            None if found.is_empty() => fail!(
                "the machine has no event `{name}`. Try cpu-clock, page-faults, cycles, or a \
                 tracepoint such as sched:sched_switch"
            ),
            None => Ok(found),
        }
    }

    fn breakpoint(&mut self) -> Result<Spec> {
        const ACCESSES: [(char, u32); 3] = [('r', 1), ('w', 2), ('x', 4)];
        let mut spec = Spec::new(BREAKPOINT, 0);
        let usage =
            || failure!("a breakpoint is mem:ADDRESS[/LENGTH][:ACCESS], such as mem:0x1000/4:w");
        spec.attr.bp_addr = number(self.word()).ok_or_else(usage)?;
        let has_length = matches!(self.0.as_bytes(), [b'/', b'0'..=b'9', ..]) && self.take("/");
        let length = has_length.then(|| number(self.word()).ok_or_else(usage)).transpose()?;
        let is_access =
            |word: &str| !word.is_empty() && word.bytes().all(|it| b"rwx".contains(&it));
        let access = self.after_colon(is_access).unwrap_or("rw");
        spec.attr.bp_type = ACCESSES.iter().filter(|it| access.contains(it.0)).map(|it| it.1).sum();
        // x86 wants the size of a `long` for an instruction, and the others that of an instruction.
        let is_wide = access == "x" && cfg!(target_arch = "x86_64");
        spec.attr.bp_len = length.unwrap_or(if is_wide { 8 } else { 4 });
        Ok(spec)
    }
}
