//! What the MIPS instruction sets share: registers, delay slots and a few idioms.

use perf_regs_uapi::RegMask;
use perf_regs_uapi::mips::{MIPS, Reg};

use crate::binary::Binary;
use crate::rule::reader::{Effect, Flow, Instruction, Op, Registers};

pub const ZERO: u32 = 0;
pub const S0: u32 = Reg::R16.number();
pub const S1: u32 = Reg::R17.number();
/// gcc's stubs for MIPS16 callers have no frame, and keep their return address here.
pub const S2: u32 = Reg::R18.number();
/// A stub that calls the dynamic linker leaves its return address here.
pub const T7: u32 = Reg::R15.number();
/// Calls and tail calls go through t9.
pub const T9: u32 = Reg::R25.number();
pub const SP: u32 = MIPS.sp;
pub const FP: u32 = MIPS.fp;
pub const RA: u32 = Reg::R31.number();

/// MIPS16 code has its frame pointer in s1, and computes sp in any of its eight registers.
pub const REGISTERS: Registers = Registers {
    kept: RegMask::range(S0, S2).union(RegMask::bit(FP)),
    scratch: RegMask::range(Reg::R1.number(), T7),
    ..Registers::new(SP, RA, FP)
};

/// The register that three bits name in compressed code.
pub fn short(field: u32) -> u32 {
    if field < 2 { S0 + field } else { field }
}

pub fn add(to: u32, from: u32, amount: i64) -> Op {
    if from == ZERO { Op::Set { to, value: amount } } else { Op::Add { to, from, amount } }
}

/// `move` is a sum with the zero register.
pub fn sum(to: u32, left: u32, sign: i64, right: u32) -> Op {
    if right == ZERO { add(to, left, 0) } else { Op::Sum { to, left, sign, right } }
}

/// What decodes the instruction at an address as if it had no delay slot.
pub type Plain = fn(&Binary, u64) -> Option<Instruction>;

/// A branch and its delay slot count as one instruction: an interrupt never lands between them.
pub fn with_delay_slot(
    plain: Plain,
    binary: &Binary,
    address: u64,
    mut branch: Instruction,
) -> Option<Instruction> {
    let slot = plain(binary, address.wrapping_add(branch.len))?;
    branch.len += slot.len;
    branch.ops.extend(slot.ops);
    Some(branch)
}

/// A jump to the address in `register`, by the instruction at `address`.
pub fn jump_through(plain: Plain, binary: &Binary, address: u64, register: u32) -> Effect {
    /// The longest way through one of gcc's stubs.
    const STUB: u64 = 48;
    let is_stub = || has_copy_of_link(plain, binary, address.saturating_sub(STUB)..address, S2);
    match register {
        RA | T9 => Flow::Return.into(),
        S2 if is_stub() => Effect { ops: vec![Op::copy(RA, S2)], flow: Flow::Return },
        _ => Flow::Switch.into(),
    }
}

/// Whether the `jalr` at `address` is a stub's way into the dynamic linker, and so a tail call.
pub fn enters_linker(plain: Plain, binary: &Binary, address: u64) -> bool {
    has_copy_of_link(plain, binary, address.saturating_sub(4)..address, T7)
}

fn has_copy_of_link(plain: Plain, binary: &Binary, within: std::ops::Range<u64>, to: u32) -> bool {
    within.step_by(2).any(|at| plain(binary, at).is_some_and(|it| it.ops == [Op::copy(to, RA)]))
}

/// Whether a `bal` at `address` only learns where it is: it goes a little way on, to code that
/// computes with the return address.
pub fn finds_own_address(plain: Plain, binary: &Binary, address: u64, target: u64) -> bool {
    let next = |&at: &u64| Some(at + plain(binary, at)?.len);
    let uses_link = |op: &Op| {
        matches!(
            op,
            Op::Load { base: RA, .. } | Op::Sum { left: RA, .. } | Op::Sum { right: RA, .. }
        )
    };
    let mut first = std::iter::successors(Some(target), next).take(4);
    target.wrapping_sub(address) <= 64
        && first.any(|at| plain(binary, at).is_some_and(|it| it.ops.iter().any(uses_link)))
}
