//! A task's registers and stack dump, and the application of a rule to them.

use gimli::{EndianSlice, EvaluationResult, Expression, Location, Value};
use perf_regs_uapi::sample::Stack;
use perf_regs_uapi::{Dump, Endian};

use crate::Stop;
use crate::abi::{SignalFrame, UserAbi};
use crate::bytes::Bytes;
use crate::rule::dwarf::byte_order;
use crate::rule::{Cfa, Place, Rule};

/// The most operations that a DWARF expression may run.
const MAX_OPERATIONS: u32 = 256;
/// An address this far above the dump is taken to be on another stack.
const MAX_STACK: u64 = 8 << 20;

/// A register's value, or why it is not known.
type Known = Result<u64, Stop>;

pub struct Machine<'a> {
    abi: &'static UserAbi,
    /// By perf's numbers. The pc's is that of the current frame.
    registers: [Known; 64],
    stack: Bytes<'a>,
    /// The address of the dump's first byte.
    base: u64,
    /// What to report for an address past the dump's end.
    past_end: Stop,
    /// Space for the values that a rule restores, which must not see one another.
    restored: &'a mut Vec<Known>,
}

impl<'a> Machine<'a> {
    pub fn new(
        abi: &'static UserAbi,
        dump: &Dump,
        stack: Stack<'a>,
        endian: Endian,
        restored: &'a mut Vec<Known>,
    ) -> Self {
        let mut registers = [Err(Stop::MissingRegister); 64];
        for &(number, stop) in abi.optional {
            registers[number as usize] = Err(stop);
        }
        for (number, value) in dump.iter() {
            registers[number as usize] = Ok(value);
        }
        let base = registers[abi.registers.sp as usize].unwrap_or(0) & abi.address_mask();
        let is_full = stack.reserved != 0 && stack.bytes.len() == stack.reserved;
        let past_end = if is_full { Stop::StackDumpTooSmall } else { Stop::StackUnreadable };
        Self { abi, registers, stack: Bytes::new(stack.bytes, endian), base, past_end, restored }
    }

    pub fn pc(&self) -> Known {
        self.address(self.abi.registers.pc)
    }

    pub fn sp(&self) -> Known {
        self.address(self.abi.registers.sp)
    }

    /// Moves to the caller's frame. `is_exact` says that the current one was interrupted.
    #[inline]
    pub fn apply(&mut self, rule: &Rule, is_exact: bool) -> Result<(), Stop> {
        let (abi, sp) = (self.abi, self.sp()?);
        let cfa = match &rule.cfa {
            Cfa::Register(number, offset) => self.address(*number)?.wrapping_add_signed(*offset),
            Cfa::Expression(code) => self.evaluate(code, None)?,
        } & abi.address_mask();

        let mut restored = std::mem::take(self.restored);
        restored.clear();

        // An epilogue has popped a slot below the stack pointer: its value is back in the register.
        let value = |number: Option<u32>, place: &Place| match (place, number) {
            (Place::Saved(offset), Some(own))
                if is_exact && cfa.wrapping_add_signed(*offset) < sp =>
            {
                self.registers[own as usize]
            }
            _ => self.fetch(place, cfa),
        };
        let return_address = value(abi.link, &rule.return_address)?;
        restored.extend(rule.saves.iter().map(|(number, place)| value(Some(*number), place)));

        if let Some(link) = abi.link {
            self.registers[link as usize] = Err(Stop::BadUnwindTable);
        }
        self.registers[abi.registers.sp as usize] = Ok(cfa);
        for ((number, _), value) in rule.saves.iter().zip(&restored) {
            self.registers[*number as usize] = *value;
        }
        self.registers[abi.registers.pc as usize] = Ok(return_address);
        *self.restored = restored;
        Ok(())
    }

    /// Moves to the frame that a signal interrupted. Of the kernel's layouts, the right one has an
    /// address that `is_code` where the pc belongs.
    pub fn return_from_signal(&mut self, is_code: impl Fn(u64) -> bool) -> Result<(), Stop> {
        let sp = self.sp()?;
        for frame in self.abi.signal_frames {
            let registers = self.interrupted(frame, sp);
            if is_code(registers[self.abi.registers.pc as usize]? & self.abi.address_mask()) {
                self.registers = registers;
                return Ok(());
            }
        }
        Err(Stop::BadUnwindTable)
    }

    fn interrupted(&self, frame: &SignalFrame, sp: u64) -> [Known; 64] {
        let mut registers = self.registers;
        for &(first, mask) in frame.slots {
            for (number, slot) in mask.iter().zip(first..) {
                let address = sp.wrapping_add(frame.offset + slot * u64::from(frame.slot_size));
                registers[number as usize] = self.read(address, frame.slot_size);
            }
        }
        registers
    }

    #[inline]
    fn address(&self, number: u32) -> Known {
        Ok(self.registers[number as usize]? & self.abi.address_mask())
    }

    #[inline]
    fn fetch(&self, place: &Place, cfa: u64) -> Known {
        let size = self.abi.register_size();
        match place {
            Place::Saved(offset) => self.read(cfa.wrapping_add_signed(*offset), size),
            Place::Lost => Err(Stop::BadUnwindTable),
            Place::Register(number) => self.registers[*number as usize],
            Place::Offset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            Place::SavedAt(code) => self.read(self.evaluate(code, Some(cfa))?, size),
            Place::Expression(code) => self.evaluate(code, Some(cfa)),
        }
    }

    #[inline]
    fn read(&self, address: u64, size: u8) -> Known {
        let offset = (address & self.abi.address_mask()).wrapping_sub(self.base);
        let word = self.stack.at(offset).and_then(|mut bytes| bytes.word(size));
        word.ok_or(if offset < MAX_STACK { self.past_end } else { Stop::OtherStack })
    }

    #[cold]
    fn evaluate(&self, code: &[u8], cfa: Option<u64>) -> Known {
        let (format, address_size) = (gimli::Format::Dwarf32, self.abi.address_size);
        let code = Expression(EndianSlice::new(code, byte_order(self.stack.endian)));
        let mut evaluation = code.evaluation(gimli::Encoding { format, version: 4, address_size });
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state {
                Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                    let register = self.abi.registers.register_from_dwarf(register.0);
                    let value = self.address(register.ok_or(Stop::BadUnwindTable)?.number)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                Ok(EvaluationResult::RequiresMemory { address, size: size @ (4 | 8), .. }) => {
                    evaluation.resume_with_memory(Value::Generic(self.read(address, size)?))
                }
                Ok(EvaluationResult::Complete) => break,
                _ => return Err(Stop::BadUnwindTable),
            };
        }
        match evaluation.as_result() {
            [gimli::Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Stop::BadUnwindTable),
        }
    }
}
