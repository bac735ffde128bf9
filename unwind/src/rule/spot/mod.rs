//! A frame's place in a binary, and the choice of where its rule comes from.

mod go;
mod unwind_abi;

use std::ops::Range;

pub use self::unwind_abi::{SignalFrame, UnwindAbi};
use crate::Stop;
use crate::binary::Symbol;
use crate::rule::{Code, Origin, PcKind, Place, Rule, Step};

/// How far the code at a binary's entry point is taken to reach when no symbol says so.
const ENTRY_CODE: u64 = 192;
/// The longest way from the start of a signal trampoline to the end of its system call.
const TRAMPOLINE: u64 = 9;
/// How many bytes of code it takes at most to make a frame record.
const FRAME_SET_UP: u64 = 8;

/// A frame's place in a binary.
pub struct Spot<'a> {
    pub abi: &'static UnwindAbi,
    pub binary: &'a Code,
    /// As linked, and without the mode bit.
    pub pc: u64,
    /// The bit that was taken off a return address.
    pub mode_bit: bool,
    pub kind: PcKind,
    pub symbol: Option<Symbol>,
}

impl<'a> Spot<'a> {
    pub fn new(abi: &'static UnwindAbi, binary: &'a Code, address: u64, kind: PcKind) -> Self {
        let pc = address & !abi.mode_mask;
        let mut spot = Self { abi, binary, pc, mode_bit: pc != address, kind, symbol: None };
        spot.symbol = binary.symbol_at(spot.inside());
        spot
    }

    pub fn is_interrupted(&self) -> bool {
        self.kind == PcKind::Interrupted
    }

    /// An address inside the current instruction. A return address is past the call, and past the
    /// whole function if the callee never returns.
    pub fn inside(&self) -> u64 {
        if self.is_interrupted() { self.pc } else { self.pc.wrapping_sub(1) }
    }

    /// The function's addresses, if they are known and it is entered at the first.
    pub fn function(&self) -> Option<Range<u64>> {
        let is_fragment = self.name().windows(5).any(|part| part == b".cold");
        match self.symbol {
            Some(symbol) => (symbol.is_sized && !is_fragment).then(|| symbol.range()),
            // The code that calls the dynamic linker comes before the stubs.
            None => self.binary.plt_section(self.inside()),
        }
    }

    pub fn is_in_plt(&self) -> bool {
        self.binary.plt_section(self.inside()).is_some()
    }

    /// Whether this is a return address, and points at these bytes.
    pub fn returns_to(&self, code: &[u8]) -> bool {
        !self.is_interrupted() && self.binary.bytes(self.pc, code.len()) == code
    }

    /// Whether a function can have this as its return address.
    pub fn can_be_returned_to(&self) -> bool {
        (self.abi.follows_call)(self) || self.ends_context() || go::ends_goroutine(self)
    }

    /// Whether this is the return address that `makecontext` put at the bottom of a new stack.
    pub fn ends_context(&self) -> bool {
        let abi = self.abi;
        // The tables rule out nearly every address, and save reading its code.
        !self.is_interrupted()
            && !self.binary.has_dwarf_entry_across(self.pc)
            && (abi.ends_context)(self.binary, self.pc)
            && !(abi.follows_call)(self)
    }

    /// Whether this looks like the start-up code of a program or its interpreter.
    pub fn is_near_entry(&self) -> bool {
        let distance = self.entry().and_then(|entry| self.pc.checked_sub(entry));
        self.function().is_none() && distance.is_some_and(|distance| distance < ENTRY_CODE)
    }

    pub fn step(&self) -> Step {
        let is_entry = self.symbol.is_some_and(|symbol| Some(symbol.start) == self.entry());
        if is_entry || self.ends_context() {
            return Step::Outermost;
        }
        if let Some(step) = go::step(self).or_else(|| self.step_from_table()) {
            return step;
        }
        if self.is_in_trampoline() {
            return Step::Signal;
        }
        if (self.abi.ends_thread)(self) {
            return Step::Outermost;
        }
        match (self.abi.infer)(self) {
            Some(rule) => Step::Caller(rule),
            None if self.is_near_entry() => Step::Outermost,
            None => Step::Stop(Stop::NoUnwindTable),
        }
    }

    /// For a JIT compiler's function. It may have had its frame made by a call, which the reader
    /// would not see, so past its first instructions only the frame pointer is trusted.
    pub fn step_in_generated_code(&self) -> Step {
        let start = self.function().map(|function| function.start);
        let has_just_begun =
            self.is_interrupted() && start.is_some_and(|start| self.pc - start < FRAME_SET_UP);
        if has_just_begun || !self.abi.has_frame_records {
            return self.step();
        }
        self.binary
            .dwarf_step(self.inside())
            .unwrap_or_else(|| Step::Caller(Rule::frame_record(self.abi)))
    }

    /// What DWARF says, unless it leaves the code at the bottom of a stack or a trampoline to us.
    fn step_from_table(&self) -> Option<Step> {
        let step = self.binary.dwarf_step(self.inside()).or_else(|| go::step_from_own_table(self));
        let rule = match step? {
            Step::Caller(rule) => rule,
            step => return Some(step),
        };
        // The table of RISC-V's trampoline marks it as one, and says nothing more.
        let is_empty = rule.origin == Origin::DwarfSignal && rule.saves.is_empty();
        // Start-up code may keep a return address of 0 in a register.
        let is_outermost =
            || matches!(rule.return_address, Place::Register(_)) && (self.abi.ends_thread)(self);
        if is_empty || is_outermost() {
            return None;
        }
        (self.abi.mend_table)(self, rule).map(Step::Caller)
    }

    pub fn is_in_trampoline(&self) -> bool {
        // A handler returns to the first instruction, but an interrupt can come at any.
        let mut earliest = self.pc;
        if self.is_interrupted() {
            let function = self.function().map_or(0, |function| function.start);
            earliest = self.pc.saturating_sub(TRAMPOLINE).max(function);
        }
        (earliest..=self.pc).any(|start| (self.abi.is_sigreturn)(self.binary, start))
    }

    fn entry(&self) -> Option<u64> {
        Some(self.binary.elf.entry? & !self.abi.mode_mask)
    }

    /// The name of its symbol as it is stored, or nothing.
    pub fn name(&self) -> &[u8] {
        self.symbol.as_ref().map_or(&[], |symbol| self.binary.symbol_name(symbol))
    }
}
