//! i386 functions that align their own stack, as gcc's `main` does.
//!
//! ```text
//! lea  4(%esp), %ecx     the CFA
//! and  $-16, %esp
//! push -4(%ecx)          a copy of the return address
//! push %ebp
//! mov  %esp, %ebp
//! push %ebx              and other saved registers
//! push %ecx
//! ```
//!
//! The frame record is as usual, but the caller's stack pointer is in the slot of ecx.

use gimli::constants::DW_OP_breg5;
use iced_x86::{Mnemonic, Register};
use memchr::memmem;
use perf_regs_uapi::x86::Reg;

use super::decode::{CODE_32, is_mov_bp_sp, listing};
use crate::rule::Spot;
use crate::rule::{Cfa, Origin, Place, Rule, reader};

/// `lea 4(%esp), %ecx`, and `and $N, %esp` without its N.
const START: &[u8] = b"\x8d\x4c\x24\x04\x83\xe4";
/// `lea -4(%ecx), %esp; ret`
const END: &[u8] = b"\x8d\x61\xfc\xc3";
/// How far before the pc a function without a symbol may start.
const MAX_FUNCTION: u64 = 16 << 10;
/// The most instructions in the prologue, and in the epilogue after ebp is restored.
const MAX_PROLOGUE: usize = 32;
const MAX_EPILOGUE: usize = 3;

/// The start of the spot's function, if it is of this kind.
pub fn start(spot: &Spot) -> Option<u64> {
    if let Some(function) = spot.function() {
        return (spot.binary.bytes(function.start, START.len()) == START).then_some(function.start);
    }
    let text = spot.binary.elf.section(".text")?;
    let from = spot.pc.saturating_sub(MAX_FUNCTION).max(text.addresses.start);
    let before = spot.binary.bytes(from, spot.inside().checked_sub(from)? as usize + START.len());
    let start = from + memmem::rfind(&before, START)? as u64;
    reader::is_in_function(&CODE_32, spot, start).then_some(start)
}

/// The rule in the function at `start`.
pub fn rule(spot: &Spot, start: u64) -> Option<Rule> {
    let abi = spot.binary.abi;
    let mut prologue = listing(spot.binary, start).take(MAX_PROLOGUE);
    let set_bp = prologue.find(is_mov_bp_sp)?;
    let pushes = prologue.filter(|decoded| decoded.mnemonic() == Mnemonic::Push);
    let (pushes_before, push_ecx) =
        pushes.enumerate().find(|(_, push)| push.op0_register() == Register::ECX)?;

    let from = |register: Reg, offset| Rule {
        cfa: Cfa::Register(register.number(), offset),
        return_address: Place::Saved(-4),
        saves: Box::default(),
        origin: Origin::Inferred,
    };
    let ahead = spot.binary.bytes(spot.pc, END.len());
    if spot.is_interrupted() && (spot.pc == start || ahead.starts_with(&END[3..])) {
        return Some(from(Reg::Sp, 4));
    } else if spot.pc <= set_bp.ip() || (spot.is_interrupted() && ahead == END) {
        return Some(from(Reg::Cx, 0));
    } else if spot.pc < push_ecx.next_ip() {
        return Some(
            from(Reg::Cx, 0).with(abi.registers.fp, Place::SavedAt([DW_OP_breg5.0, 0].into())),
        );
    }
    // ebp may be the caller's already.
    let mut ahead = listing(spot.binary, spot.pc).take(MAX_EPILOGUE);
    if spot.is_interrupted() && ahead.any(|decoded| decoded.mnemonic() == Mnemonic::Ret) {
        return None;
    }
    // Above ecx lie the return address, ebp and the other saved registers.
    let slot = Place::Saved(-4 * (3 + pushes_before as i64));
    let record = Rule::frame_record(abi);
    let saves = record.saves.into_iter().chain([(abi.registers.sp, slot)]).collect();
    Some(Rule { saves, ..record })
}
