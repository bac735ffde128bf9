use perf_regs_uapi::mips::{KERNEL_ONLY, MIPS, N32_ABI, N64_ABI, O32_ABI, Reg};
use perf_regs_uapi::{Abi, RegMask};

use super::Port;
use crate::case::{Case, Context, Observed};
use crate::cases::{contexts, values};
use crate::kernel::{Convention, Kernel, LAST_ADDRESS, UserAbi};
use crate::outcome::ensure;
use crate::perf::pmu;

pub const MIPS64: Port = Port {
    kernel: Kernel {
        machines: &["mips64"],
        numbering: &MIPS,
        abis: &[abi(&N64_ABI, SYSCALL), abi(&N32_ABI, SYSCALL), abi(&O32_ABI, SYSCALL)],
        private: KERNEL_ONLY,
        extended: |_| None,
        addresses: &[0x4000_0000_0000_0000..=LAST_ADDRESS],
        thread_word: Abi::BITS_64,
        forgets_vdso: false,
        switches_blind: false,
        bpf_pc: 37,
    },
    cases: &[CASES],
};

pub const MIPS32: Port = Port {
    kernel: Kernel {
        machines: &["mips"],
        abis: &[abi(&O32_ABI, SYSCALL_32)],
        // Dumps sign-extend an address, and the other fields do not.
        addresses: &[
            0x8000_0000..=LAST_ADDRESS as u32 as u64,
            0xffff_ffff_8000_0000..=LAST_ADDRESS,
        ],
        thread_word: Abi::BITS_32,
        bpf_pc: 45,
        ..MIPS64.kernel
    },
    ..MIPS64
};

const fn span(first: Reg, last: Reg) -> RegMask {
    RegMask::range(first.number(), last.number())
}

const SYSCALL: Convention = Convention {
    number: Reg::R2.number(),
    arguments: [Reg::R4.number(), Reg::R5.number(), Reg::R6.number()],
    result: Reg::R2.number(),
    changes: &[],
    unsaved: Reg::R1.mask().union(span(Reg::R10, Reg::R24)).union(Reg::R30.mask()),
    callee_saved: span(Reg::R16, Reg::R23).union(Reg::R30.mask()),
};

/// A 32-bit kernel leaves out `$8` and `$9` too.
const SYSCALL_32: Convention =
    Convention { unsaved: SYSCALL.unsaved.union(span(Reg::R8, Reg::R9)), ..SYSCALL };

const fn abi(abi: &perf_regs_uapi::UserAbi, call: Convention) -> UserAbi {
    let planted = span(Reg::R1, Reg::R31).without(KERNEL_ONLY).without(Reg::R29.mask());
    UserAbi::new(abi, planted, call)
}

const CASES: &[Case] = &[
    Case::once("k0_k1", k0_k1).difference("mips-k0-k1"),
    Case::each_abi("syscall_callee_saved", callee_saved)
        .difference("mips-syscall")
        .toured("A sample inside a system call"),
    Case::each_abi("syscall_temporaries", temporaries).difference("mips-syscall"),
];

/// It runs once, since a stock kernel warns only once.
fn k0_k1(cx: &mut Context) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    for number in KERNEL_ONLY.iter() {
        let attr = pmu::page_faults().dumps(cx.mask() | RegMask::bit(number));
        values::check_faults(&mut task, &rows, &attr, |expect| expect.with(number, 0))?;
        let (warning, abi) = (cx.log.warning(), cx.workload.abi);
        ensure!(
            warning.is_none(),
            "0, with a kernel warning",
            "{}: sampling {} made the kernel warn\n{}",
            abi.name,
            abi.label(number),
            warning.unwrap_or_default()
        );
    }
    Ok("0, silently".into())
}

fn callee_saved(cx: &mut Context) -> Observed {
    let call = &cx.workload.abi.call;
    contexts::check_sleeping(cx, pmu::context_switches(), call.unsaved.without(call.callee_saved))
        .map_err(|stop| stop.observing("s0-s7 and fp are stale"))?;
    Ok("s0-s7 and fp are true".into())
}

fn temporaries(cx: &mut Context) -> Observed {
    contexts::check_sleeping(cx, pmu::context_switches(), cx.workload.abi.call.callee_saved)
        .map_err(|stop| stop.observing("temporaries are stale"))?;
    Ok("temporaries are true or 0".into())
}
