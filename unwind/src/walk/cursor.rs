//! One frame's registers, and the stack dump. Applying a rule moves it to the caller's frame.

use gimli::{EndianSlice, EvaluationResult, Expression, Location, Value};
use perf_regs_uapi::Endian;
use perf_regs_uapi::sample::Stack;

use super::shortcut::Shortcut;
use crate::Stop;
use crate::binary::elf::byte_order;
use crate::rule::UnwindAbi;
use crate::rule::{Cfa, PcKind, Place, Rule};
use perf_regs_perf_data::Bytes;

/// The most operations that a DWARF expression may run.
const MAX_OPERATIONS: u32 = 256;
/// An address this far above the dump is taken to be on another stack.
const MAX_STACK: u64 = 8 << 20;
/// No ABI lets a function use more than this below its stack pointer.
const RED_ZONE: u64 = 512;
/// DWARF's number for RISC-V's `vlenb`.
const VECTOR_LENGTH: gimli::Register = gimli::Register(0x1c22);
/// A record's size has 16 bits, so the kernel cuts the largest dump to a little under 64 KiB.
pub const LARGEST_DUMP: usize = 63 << 10;
/// No signal frame that is larger could be in a dump.
const MAX_SIGNAL_FRAME: u64 = 64 << 10;

/// A register's value, or why it is not known.
type Known = Result<u64, Stop>;

#[derive(Clone)]
pub struct Cursor<'a> {
    abi: &'static UnwindAbi,
    /// By perf's numbers. The pc's is that of the current frame.
    values: [u64; 64],
    /// Why a register's value is not known, if it is not.
    unknown: [Option<Stop>; 64],
    address_mask: u64,
    register_size: u8,
    stack: Bytes<'a>,
    /// The address of the dump's first byte.
    base: u64,
    /// What to report for an address past the dump's end.
    past_end: Stop,
}

impl<'a> Cursor<'a> {
    /// `requested` is the size of dump that the event asks for.
    #[inline]
    pub fn new(
        abi: &'static UnwindAbi,
        registers: impl Iterator<Item = (u32, u64)>,
        stack: Stack<'a>,
        requested: usize,
        endian: Endian,
    ) -> Self {
        let past_end = if stack.reserved == 0 || stack.bytes.len() < stack.reserved {
            Stop::StackUnreadable
        } else if stack.reserved < requested.min(LARGEST_DUMP) {
            // The kernel ended the dump at the top of the stack in use.
            Stop::OtherStack
        } else {
            Stop::StackDumpTooSmall
        };
        let mut cursor = Self {
            abi,
            values: [0; 64],
            unknown: [Some(Stop::MissingRegister); 64],
            address_mask: abi.address_mask(),
            register_size: abi.register_size(),
            stack: Bytes::new(stack.bytes, endian),
            base: 0,
            past_end,
        };
        abi.optional.iter().for_each(|&(number, stop)| cursor.set(number, Err(stop)));
        registers.for_each(|(number, value)| cursor.set(number, Ok(value)));
        cursor.base = cursor.sp().unwrap_or(0);
        cursor
    }

    #[inline]
    pub fn pc(&self) -> Known {
        self.address(self.abi.registers.pc)
    }

    #[inline]
    pub fn sp(&self) -> Known {
        self.address(self.abi.registers.sp)
    }

    /// Whether the task's last system call gave 0.
    pub fn has_result_zero(&self) -> bool {
        self.address(self.abi.result) == Ok(0)
    }

    pub fn is_in_dump(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.stack.rest.len() as u64
    }

    /// Moves to the caller's frame, from one whose pc is of this kind.
    #[inline]
    pub fn apply(&mut self, rule: &Rule, pc: PcKind) -> Result<(), Stop> {
        let (abi, sp) = (self.abi, self.sp()?);
        let cfa = match &rule.cfa {
            Cfa::Register(number, offset) => self.address(*number)?.wrapping_add_signed(*offset),
            Cfa::Expression(code) => self.evaluate(code, None)?,
        } & self.address_mask;

        // An epilogue has popped a slot below the stack pointer: its value is back in the register.
        let is_popped = |offset| pc == PcKind::Interrupted && cfa.wrapping_add_signed(offset) < sp;
        let return_address = match (&rule.return_address, abi.link) {
            (&Place::Saved(offset), Some(link)) if is_popped(offset) => self.get(link),
            (&Place::Saved(offset), _) => self.slot(cfa, offset),
            (place, _) => self.fetch(place, cfa),
        }?;

        // Plain slots, which are nearly all, do not depend on the registers that change here.
        let is_plain = rule.saves.iter().all(|(_, place)| matches!(place, Place::Saved(_)));
        let callee = (!is_plain).then(|| Box::new(self.clone()));
        if let Some(link) = abi.link {
            self.set(link, Err(Stop::BadUnwindTable));
        }
        self.set(abi.registers.sp, Ok(cfa));
        for (number, place) in &rule.saves {
            match *place {
                Place::Saved(offset) if is_popped(offset) => {}
                Place::Saved(offset) => self.set(*number, self.slot(cfa, offset)),
                _ => self.set(*number, callee.as_deref().unwrap_or(self).fetch(place, cfa)),
            }
        }
        self.set(abi.registers.pc, Ok(return_address));
        Ok(())
    }

    /// Does what [`Self::apply`] does with the shortcut's rule, and gives the new pc. It does
    /// nothing unless the frame lies in the dump and leads up the stack.
    #[inline]
    pub fn take(&mut self, shortcut: &Shortcut) -> Option<u64> {
        let base = self.address(shortcut.cfa_register.into()).ok()?;
        let cfa = base.wrapping_add(shortcut.cfa_offset.into()) & self.address_mask;
        let below_cfa = self.stack.rest.get(..cfa.checked_sub(self.base)?.try_into().ok()?)?;
        if cfa <= self.sp().ok()? || below_cfa.len() < shortcut.max_depth.into() {
            return None;
        }
        let (stack, size, past_end) = (self.stack, self.register_size, self.past_end);
        let slot = |depth: u16| {
            let offset = below_cfa.len() - usize::from(depth);
            stack.at(offset as u64).and_then(|mut bytes| bytes.word(size)).ok_or(past_end)
        };
        let return_address = slot(shortcut.return_depth).ok()?;
        if let Some(link) = self.abi.link {
            self.set(link, Err(Stop::BadUnwindTable));
        }
        self.set(self.abi.registers.sp, Ok(cfa));
        shortcut.saves().for_each(|(number, depth)| self.set(number.into(), slot(depth)));
        self.set(self.abi.registers.pc, Ok(return_address));
        Some(return_address & self.address_mask)
    }

    /// Whether applying `rule` here gives the registers of `other`.
    pub fn leads_to(mut self, rule: &Rule, other: &Self) -> bool {
        let is_applied = self.apply(rule, PcKind::ReturnAddress).is_ok();
        is_applied && self.values == other.values && self.unknown == other.unknown
    }

    /// Moves to the frame that a signal interrupted. Of the kernel's layouts, the right one has an
    /// address that `is_code` where the pc belongs.
    pub fn return_from_signal(&mut self, is_code: impl Fn(u64) -> bool) -> Result<(), Stop> {
        let sp = self.sp()?;
        for frame in self.abi.signal_frames {
            for &(first, mask) in frame.slots {
                for (number, slot) in mask.iter().zip(first..) {
                    let address = sp.wrapping_add(frame.offset + slot * u64::from(frame.slot_size));
                    self.set(number, self.read(address, frame.slot_size));
                }
            }
            if is_code(self.pc()?) {
                return Ok(());
            }
        }
        Err(Stop::BadUnwindTable)
    }

    /// Notes that the signal frame at `frame` has been left. If the interrupted function's frame
    /// does not lie just above it, the handler ran on a stack of its own.
    pub fn left_signal_frame(&mut self, frame: u64) {
        if self.sp().is_ok_and(|sp| sp.wrapping_sub(frame) > MAX_SIGNAL_FRAME) {
            self.past_end = Stop::OtherStack;
        }
    }

    #[inline]
    fn get(&self, number: u32) -> Known {
        self.unknown[number as usize].map_or(Ok(self.values[number as usize]), Err)
    }

    #[inline]
    fn set(&mut self, number: u32, value: Known) {
        self.values[number as usize] = value.unwrap_or(0);
        self.unknown[number as usize] = value.err();
    }

    #[inline]
    fn address(&self, number: u32) -> Known {
        Ok(self.get(number)? & self.address_mask)
    }

    fn fetch(&self, place: &Place, cfa: u64) -> Known {
        match place {
            Place::Saved(offset) => self.slot(cfa, *offset),
            Place::Lost => Err(Stop::BadUnwindTable),
            Place::Register(number) => self.get(*number),
            Place::Offset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            Place::SavedAt(code) => self.slot(self.evaluate(code, Some(cfa))?, 0),
            Place::Expression(code) => self.evaluate(code, Some(cfa)),
        }
    }

    #[inline]
    fn slot(&self, base: u64, offset: i64) -> Known {
        self.read(base.wrapping_add_signed(offset), self.register_size)
    }

    #[inline]
    fn read(&self, address: u64, size: u8) -> Known {
        let offset = (address & self.address_mask).wrapping_sub(self.base);
        let word = self.stack.at(offset).and_then(|mut bytes| bytes.word(size));
        word.ok_or(match offset {
            ..MAX_STACK => self.past_end,
            _ if offset.wrapping_neg() <= RED_ZONE => Stop::BelowStackPointer,
            _ => Stop::OtherStack,
        })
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
                Ok(EvaluationResult::RequiresRegister { register: VECTOR_LENGTH, .. }) => {
                    return Err(Stop::NoVectorLength);
                }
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
