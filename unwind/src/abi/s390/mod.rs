//! s390x. A caller leaves room at its sp in which its callee saves registers, and the tables put
//! the CFA above that room. So the caller's sp is not the CFA.

mod decode;
#[cfg(test)]
mod tests;

use perf_regs_uapi::RegMask;
use perf_regs_uapi::s390::{FLOATING_POINT, Reg, S390X, S390X_ABI};

use self::decode::{SAVE_AREA, Z_CODE};
use crate::binary::Binary;
use crate::rule::{Cfa, Place, Rule, reader};
use crate::rule::{SignalFrame, Spot, UnwindAbi};

/// The status word, the general registers, and after the access registers and a control word the
/// floating-point ones, in which a leaf may keep its caller's registers.
const SIGNAL_SLOTS: &[(u64, RegMask)] = &[
    (0, Reg::Mask.mask().union(Reg::Pc.mask())),
    (2, RegMask::range(0, Reg::R15.number())),
    (27, FLOATING_POINT),
];

pub static Z: UnwindAbi = UnwindAbi {
    definition: S390X_ABI,
    machines: &[&S390X],
    has_frame_records: false,
    chains_have_link: false,
    ends_at_zero: false,
    mend_table,
    optional: &[],
    // The one with a `siginfo` comes first here: where the other has the pc, it has the address of
    // a fault. Where it has the pc, the other has access registers that no program uses.
    signal_frames: &[
        SignalFrame { offset: 160 + 8 + 128 + 40, slot_size: 8, slots: SIGNAL_SLOTS },
        SignalFrame { offset: 160 + 16, slot_size: 8, slots: SIGNAL_SLOTS },
    ],
    is_sigreturn,
    infer,
    ends_thread,
    // `__makecontext_ret` calls the function itself, as a thread's start-up code does.
    ends_context: |_, _| false,
    plt_slot: decode::plt_slot,
    reader: |_| Some(&Z_CODE),
    result: Reg::R2.number(),
};

fn mend_table(spot: &Spot, rule: Rule) -> Option<Rule> {
    // The vDSO's tables describe its trampolines as plain functions.
    if spot.is_in_trampoline() {
        return None;
    }
    // A leaf may keep sp in a floating-point register, which a stock kernel gets wrong.
    let is_in_memory = |place: &Place| matches!(place, Place::Saved(_) | Place::SavedAt(_));
    let has_sp =
        rule.saves.iter().any(|(number, place)| *number == S390X.sp && is_in_memory(place));
    Some(if has_sp { rule } else { rule.with(S390X.sp, Place::Offset(-SAVE_AREA)) })
}

/// The reader measures from the caller's sp. This gives its rule as the tables would.
fn infer(spot: &Spot) -> Option<Rule> {
    let read = if spot.is_in_plt() {
        Rule::frameless(spot.abi, Reg::R14.number())
    } else {
        reader::rule(&Z_CODE, spot)?
    };
    let Cfa::Register(base, offset) = read.cfa else { return None };
    let moved = |place| match place {
        Place::Saved(offset) => Place::Saved(offset - SAVE_AREA),
        other => other,
    };
    let found = |(number, place)| match place {
        Place::Lost if spot.is_interrupted() => {
            let holder = decode::holder(spot.binary, spot.pc, number);
            (number, holder.map_or(Place::Lost, Place::Register))
        }
        other => (number, moved(other)),
    };
    let rule = Rule {
        cfa: Cfa::Register(base, offset + SAVE_AREA),
        return_address: moved(read.return_address),
        saves: read.saves.into_iter().map(found).collect(),
        origin: read.origin,
    };
    Some(rule.with(S390X.sp, Place::Offset(-SAVE_AREA)))
}

/// `svc 173` or `svc 119`. Two bytes say too little, so the vDSO's symbol must agree.
fn is_sigreturn(binary: &Binary, pc: u64) -> bool {
    let is_named = |symbol| binary.symbol_name(&symbol).ends_with(b"sigreturn");
    matches!(binary.u16(pc), Some(0x0aad | 0x0a77)) && binary.symbol_at(pc).is_some_and(is_named)
}

/// `svc 1` after a thread's function, or `basr %r14, %r7; ltgr %r8, %r8` in `__makecontext_ret`.
fn ends_thread(spot: &Spot) -> bool {
    spot.returns_to(b"\x0a\x01")
        || (spot.returns_to(b"\xb9\x02\0\x88")
            && spot.binary.u16(spot.pc.wrapping_sub(2)) == Some(0x0de7))
}
