//! A frame's place in a binary, and the choice of where its rule comes from.

mod go;
mod unwind_abi;

use std::ops::Range;

use memchr::memmem;

pub use self::unwind_abi::{NewThread, Reader, SignalFrame, UnwindAbi};
use crate::Stop;
use crate::binary::Symbol;
use crate::rule::{Code, Origin, PcKind, Place, Rule, Step};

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
    /// The bit that was taken off the address.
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
        match self.symbol {
            Some(symbol) => {
                (symbol.is_sized && !self.binary.is_fragment(&symbol)).then(|| symbol.range())
            }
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

    /// Whether a call would return here.
    pub fn follows_call(&self) -> bool {
        self.reader().is_some_and(|reader| reader.follows_call(self))
    }

    /// Whether a function can have this as its return address. If the instruction set is not known,
    /// it may.
    pub fn can_be_returned_to(&self) -> bool {
        self.reader().is_none_or(|reader| reader.follows_call(self))
            || self.ends_context()
            || go::ends_goroutine(self)
    }

    /// Whether this is the return address that `makecontext`, or Boost's `make_fcontext`, put at
    /// the bottom of a new stack.
    pub fn ends_context(&self) -> bool {
        // The tables rule out nearly every address, and save reading its code.
        let is_glibcs = || {
            !self.binary.has_dwarf_entry_across(self.pc)
                && (self.abi.ends_context)(self.binary, self.pc)
                && !self.follows_call()
        };
        !self.is_interrupted() && (self.name() == b"make_fcontext" || is_glibcs())
    }

    /// Where the function starts, if it has no symbol and a table or a call shows that.
    pub fn nameless_start(&self) -> Option<u64> {
        let from_table = self.binary.dwarf_entry(self.inside()).map(|entry| entry.start);
        from_table.or_else(|| self.reader()?.function_start(self))
    }

    pub fn step(&self) -> Step {
        let step = self.step_of_called_function();
        if matches!(step, Step::Outermost) || self.is_start_up() {
            return Step::Outermost;
        }
        match self.new_thread() {
            NewThread::No => step,
            NewThread::IfResultIsZero => Step::Cloned(Box::new(step)),
            NewThread::Yes => Step::Outermost,
        }
    }

    fn step_of_called_function(&self) -> Step {
        if self.ends_context() {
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
        (self.abi.infer)(self).map_or(Step::Stop(Stop::NoUnwindTable), Step::Caller)
    }

    fn is_start_up(&self) -> bool {
        self.binary.elf.entry.is_some() && self.reader().is_some_and(|it| it.is_start_up(self))
    }

    fn new_thread(&self) -> NewThread {
        // Names and tables rule out nearly every address, and save reading its code.
        let may_be_clone = || match (self.symbol, self.binary.dwarf_entry(self.pc)) {
            (Some(_), _) => memmem::find(self.name(), b"clone").is_some(),
            (None, Some(entry)) => {
                matches!(self.binary.dwarf_step(entry.end), Some(Step::Outermost))
            }
            (None, None) => true,
        };
        let reader = (self.is_interrupted() && may_be_clone()).then(|| self.reader()).flatten();
        reader.map_or(NewThread::No, |reader| reader.new_thread(self))
    }

    fn reader(&self) -> Option<&'static dyn Reader> {
        (self.abi.reader)(self)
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
        (self.abi.mend_table)(self, go::mend_table(self, rule)).map(Step::Caller)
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

    /// The name of its symbol as it is stored, or nothing.
    pub fn name(&self) -> &[u8] {
        self.symbol.as_ref().map_or(&[], |symbol| self.binary.symbol_name(symbol))
    }
}
