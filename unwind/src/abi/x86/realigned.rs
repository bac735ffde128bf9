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

use iced_x86::{Mnemonic, Register};
use memchr::memmem;

use super::decode::{is_mov_bp_sp, listing};
use crate::rule::Spot;
use crate::rule::{Place, Rule};

/// `lea 4(%esp), %ecx`, and `and $N, %esp` without its N.
const START: &[u8] = b"\x8d\x4c\x24\x04\x83\xe4";
/// `push %ebp; mov %esp, %ebp`
const ANY_PROLOGUE: &[u8] = b"\x55\x89\xe5";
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
    let before = spot.binary.bytes(from, spot.pc.checked_sub(from)? as usize);
    let start = memmem::rfind(&before, START)?;
    let is_same_function = memmem::find_iter(&before[start..], ANY_PROLOGUE).count() <= 1;
    is_same_function.then_some(from + start as u64)
}

/// The rule in the body of the function at `start`. Its prologue and its epilogue have none.
pub fn rule(spot: &Spot, start: u64) -> Option<Rule> {
    let prologue = listing(spot.binary, start).take(MAX_PROLOGUE);
    let (pushes_before, push_ecx) = prologue
        .skip_while(|decoded| !is_mov_bp_sp(decoded))
        .filter(|decoded| decoded.mnemonic() == Mnemonic::Push)
        .enumerate()
        .find(|(_, push)| push.op0_register() == Register::ECX)?;
    let mut ahead = listing(spot.binary, spot.pc).take(MAX_EPILOGUE);
    let is_in_epilogue = ahead.any(|decoded| decoded.mnemonic() == Mnemonic::Ret);
    if spot.pc < push_ecx.next_ip() || (spot.is_interrupted() && is_in_epilogue) {
        return None;
    }
    // Above ecx lie the return address, ebp and the other saved registers.
    let slot = Place::Saved(-4 * (3 + pushes_before as i64));
    let abi = spot.binary.abi;
    let record = Rule::frame_record(abi);
    let saves = record.saves.into_iter().chain([(abi.registers.sp, slot)]).collect();
    Some(Rule { saves, ..record })
}
