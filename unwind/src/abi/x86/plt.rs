//! The stubs through which x86 code calls other libraries. Only GNU ld gives them unwind tables.
//!
//! A stub jumps through a slot of the global offset table (GOT). Until its symbol is bound, that
//! leads to the code at the start of `.plt`, which jumps to the dynamic linker:
//!
//! ```text
//!         GNU ld and lld            mold
//! start:  push GOT+8                push %r11
//!         jmp  *GOT+16              push GOT+8
//!                                   jmp  *GOT+16
//! stub:   jmp  *SLOT                mov  $INDEX, %r11d
//!         push $INDEX               jmp  *SLOT
//!         jmp  start
//! ```

use iced_x86::{Mnemonic, OpKind, Register};

use super::decode::{Decoded, disassemble, listing};
use crate::binary::Binary;
use crate::rule::Spot;
use crate::rule::{Cfa, Origin, Place, Rule};

/// The dynamic linker expects this many words on top of the return address.
const RESOLVER_ARGUMENTS: i64 = 2;
/// No way through a stub and the code at the start has more instructions.
const MAX_INSTRUCTIONS: usize = 8;

/// The rule for a spot in a section of stubs.
pub fn rule(spot: &Spot) -> Option<Rule> {
    let (mut address, mut pushes_to_come) = (spot.pc, 0);
    for _ in 0..MAX_INSTRUCTIONS {
        let decoded = disassemble(spot.binary, address)?;
        address =
            if decoded.is_jmp_near() { decoded.near_branch_target() } else { decoded.next_ip() };
        pushes_to_come += i64::from(decoded.mnemonic() == Mnemonic::Push);
        if decoded.is_jmp_near_indirect() {
            let at_jump = if is_in_header(spot.binary, &decoded) { RESOLVER_ARGUMENTS } else { 0 };
            let (pushed, abi) = (at_jump - pushes_to_come, spot.binary.abi);
            let word = i64::from(abi.address_size);
            return (pushed >= 0).then(|| Rule {
                cfa: Cfa::Register(abi.registers.sp, (pushed + 1) * word),
                return_address: Place::Saved(-word),
                saves: Box::default(),
                origin: Origin::Inferred,
            });
        }
    }
    None
}

/// Whether `jump` ends the code at the start of `.plt`. A static program has only stubs there.
fn is_in_header(binary: &Binary, jump: &Decoded) -> bool {
    let Some(section) = binary.elf.section(".plt") else { return false };
    let mut has_push = false;
    let first_jump =
        listing(binary, section.addresses.start).take(MAX_INSTRUCTIONS).find(|decoded| {
            has_push |= decoded.mnemonic() == Mnemonic::Push;
            decoded.mnemonic() == Mnemonic::Jmp
        });
    has_push && first_jump.is_some_and(|first| first.ip() == jump.ip())
}

/// The GOT slot of the stub that starts at `address`.
pub fn slot(binary: &Binary, address: u64) -> Option<u64> {
    let is_preamble = |decoded: &Decoded| match decoded.mnemonic() {
        Mnemonic::Endbr32 | Mnemonic::Endbr64 => true,
        Mnemonic::Mov => matches!(decoded.op0_register(), Register::R11D | Register::ECX),
        _ => false,
    };
    let jump = listing(binary, address).take(3).find(|decoded| !is_preamble(decoded))?;
    if !jump.is_jmp_near_indirect() || jump.op0_kind() != OpKind::Memory {
        return None;
    }
    if jump.memory_base() != Register::EBX {
        return Some(jump.memory_displacement64());
    }
    // Position-independent i386 code keeps the GOT's address in ebx. That is the start of
    // `.got.plt` if there is one, except with mold.
    let comment = binary.elf.contents(".comment").unwrap_or_default();
    let is_mold = memchr::memmem::find(&comment, b"mold ").is_some();
    let got = binary.elf.section(".got.plt").filter(|_| !is_mold).or(binary.elf.section(".got"))?;
    Some((got.addresses.start as u32).wrapping_add(jump.memory_displacement32()).into())
}
