//! Whether a call comes back. A compiler puts anything after one that does not: the code of another
//! path, constants, or the next function.

use super::instruction::{Callee, Flow};
use super::notes::Notes;
use super::search::{ANYWHERE, MAX_STEPS, Outcome, Search};
use super::set::InstructionSet;
use super::starts;
use super::state::{State, Value};
use crate::rule::Code;

/// How long a chain of calls is followed on its way to `exit`.
const DEPTH: u8 = 6;
/// The most instructions that align a function.
const MAX_PADDING: usize = 4;

/// Functions of the C and C++ libraries that never return.
const NEVER_RETURN: &[&str] = &[
    "_Exit",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "__assert_fail",
    "__assert_perror_fail",
    "__chk_fail",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_end_cleanup",
    "__cxa_rethrow",
    "__cxa_throw",
    "__cxa_throw_bad_array_new_length",
    "__fortify_fail",
    "__libc_start_main",
    "__longjmp_chk",
    "__stack_chk_fail",
    "__stack_chk_fail_local",
    "_exit",
    "_longjmp",
    "abort",
    "err",
    "errx",
    "exit",
    "longjmp",
    "pthread_exit",
    "quick_exit",
    "siglongjmp",
    "thrd_exit",
    "verr",
    "verrx",
];

/// Judges the calls in one binary's code of one instruction set.
#[derive(Clone, Copy)]
pub struct Calls<'a> {
    pub set: &'static InstructionSet,
    pub code: &'a Code,
    /// How many more callees deep it looks. An answer depends on this, and on nothing asked before.
    depth: u8,
}

impl<'a> Calls<'a> {
    pub fn new(set: &'static InstructionSet, code: &'a Code) -> Self {
        Self { set, code, depth: DEPTH }
    }

    /// A search that may go anywhere from `address`.
    pub fn search(
        self,
        address: u64,
        state: State,
    ) -> Search<'a, impl FnMut(Callee, u64) -> Outcome> {
        let outcome = move |callee, end| self.outcome(callee, end);
        Search::new(self.set, self.code, (address, state), ANYWHERE, outcome)
    }

    /// Of the call of `callee` that ends at `end`.
    pub fn outcome(self, callee: Callee, end: u64) -> Outcome {
        Notes::of(self.code).calls.get_or((end, self.depth), || match callee {
            _ if self.ends_function(end) => Outcome::NeverReturns,
            Callee::At(address) if address & !self.code.abi.mode_mask == end => {
                Outcome::NeverReturns
            }
            Callee::At(address) => self.of_function(address),
            Callee::Through(slot) => by_name(self.code.imported_name(slot)),
            Callee::Unknown => Outcome::Unknown,
        })
    }

    /// Whether what lies at `end` cannot be the rest of the function that has a call before it.
    fn ends_function(self, end: u64) -> bool {
        let Self { set, code, .. } = self;
        let inside = end.wrapping_sub(1);
        let symbol = code.symbol_at(inside).filter(|symbol| symbol.is_sized);
        if (set.is_data)(code, end) {
            return true;
        }
        if let Some(function) = symbol.map(|it| it.range()).or_else(|| code.dwarf_entry(inside)) {
            return function.end == end;
        }
        let padded = |&address: &u64| {
            let next = (set.decode)(code, address)?;
            (next.flow == Flow::Next && next.ops.is_empty()).then(|| address.wrapping_add(next.len))
        };
        std::iter::successors(Some(end), padded).take(MAX_PADDING).any(|address| {
            // Where calls use the stack, what looks like a prologue may push arguments.
            (set.pushed_by_call == 0 && (set.may_start_function)(code, address))
                || (set.starts_function)(code, address)
                || starts::is_known(set, code, address)
        })
    }

    fn of_function(self, address: u64) -> Outcome {
        let Self { code, depth, .. } = self;
        let start = address & !code.abi.mode_mask;
        let symbol = code.symbol_at(start).filter(|symbol| symbol.start == start);
        if let Some(slot) = code.stub_slot(start) {
            return by_name(code.imported_name(slot));
        }
        match (by_name(symbol.map(|it| code.symbol_name(&it))), (self.set.set_at)(code, address)) {
            (Outcome::Unknown, Some(set)) if depth > 0 => {
                let callee = Self { set, code, depth: depth - 1 };
                Notes::of(code).callees.get_or((address, depth), || callee.read(start))
            }
            (outcome, _) => outcome,
        }
    }

    /// Looks for a way out of the function at `start`.
    fn read(self, start: u64) -> Outcome {
        let has_link = self.set.pushed_by_call == 0;
        let mut search = self.search(start, self.set.at_entry());
        let mut outcome = Outcome::NeverReturns;
        for visit in &mut search {
            let is_spent =
                has_link && visit.after.value(self.set.registers.link) == Value::SpentLink;
            // A tail call is no `ret`, and says nothing about the arguments.
            let is_ret = has_link || visit.end - visit.address == 1 || visit.pops > 0;
            match visit.flow {
                Flow::Return if is_spent => {}
                Flow::Return if is_ret => return Outcome::Returns(visit.pops),
                Flow::Return | Flow::Switch => outcome = Outcome::Unknown,
                _ => {}
            }
        }
        if (1..MAX_STEPS).contains(&search.seen.len()) { outcome } else { Outcome::Unknown }
    }
}

fn by_name(name: Option<&[u8]>) -> Outcome {
    // libstdc++ has a `std::__throw_...` for each of its exceptions.
    let throws = |name: &[u8]| {
        name.starts_with(b"_ZSt") && name.get(6..).is_some_and(|it| it.starts_with(b"__throw_"))
    };
    match name {
        Some(name) if throws(name) || NEVER_RETURN.iter().any(|it| it.as_bytes() == name) => {
            Outcome::NeverReturns
        }
        _ => Outcome::Unknown,
    }
}
