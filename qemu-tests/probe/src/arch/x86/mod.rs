mod lbr;
mod nmi;
mod pebs;

use perf_regs_uapi::x86::{self, Reg};
use perf_regs_uapi::{Abi, RegMask};

use super::Port;
use crate::case::{Case, Context, Observed};
use crate::cases::{collect, contexts, skid, vectors};
use crate::kernel::{Answer, Convention, Kernel, LAST_ADDRESS, Source, UserAbi, VectorSet};
use crate::machine::cpu_has;
use crate::perf::pmu::{self, Pmu};
use crate::workload::{Plant, action};

pub const X86_64: Port = Port {
    kernel: Kernel {
        machines: &["x86_64"],
        numbering: &x86::X86_64,
        abis: &[NATIVE, COMPAT],
        private: RegMask::EMPTY,
        extended: refuses_xmm,
        addresses: &[0xff00_0000_0000_0000..=LAST_ADDRESS],
        thread_word: Abi::BITS_32,
        forgets_vdso: false,
        switches_blind: false,
        bpf_pc: 16,
    },
    cases: &[CASES_64, vectors::CASES, nmi::CASES_64, nmi::CASES, pebs::CASES, lbr::CASES],
};

pub const I386: Port = Port {
    kernel: Kernel {
        machines: &["i386", "i486", "i586", "i686"],
        numbering: &x86::I386,
        abis: &[LEGACY],
        private: RegMask::EMPTY,
        extended: refuses_xmm,
        addresses: &[0xc000_0000..=LAST_ADDRESS as u32 as u64],
        thread_word: Abi::BITS_32,
        forgets_vdso: false,
        switches_blind: false,
        bpf_pc: 12,
    },
    cases: &[CASES_32, nmi::CASES, pebs::CASES, lbr::CASES],
};

// The selectors of user mode, on a 64-bit and on a 32-bit kernel.
const CODE_64: u64 = 0x33;
const CODE_32: u64 = 0x23;
const DATA: u64 = 0x2b;
const LEGACY_CODE: u64 = 0x73;
const LEGACY_DATA: u64 = 0x7b;

const NO_RESULT_YET: u64 = -libc::ENOSYS as u64;
const FIRST_SEVEN: RegMask = RegMask::range(Reg::Ax.number(), Reg::Bp.number());
const R8_TO_R15: RegMask = RegMask::range(Reg::R8.number(), Reg::R15.number());

const fn holds(reg: Reg, value: u64) -> (u32, Source) {
    (reg.number(), Source::Value(value))
}

const SYSCALL: Convention = Convention {
    arguments: [Reg::Di.number(), Reg::Si.number(), Reg::Dx.number()],
    changes: &[
        holds(Reg::Ax, NO_RESULT_YET),
        (Reg::Cx.number(), Source::Register(Reg::Ip.number())),
        (Reg::R11.number(), Source::Register(Reg::Flags.number())),
    ],
    ..INT_80
};

/// XMM, and with AVX also YMM.
fn vector_sets<const COUNT: usize>() -> Vec<VectorSet> {
    let ymm = cpu_has("avx").then_some(VectorSet::fixed(1, COUNT, 32));
    [VectorSet::fixed(0, COUNT, 16)].into_iter().chain(ymm).collect()
}

const NATIVE: UserAbi = UserAbi {
    vectors: vector_sets::<16>,
    loadable: loadable::<DATA>,
    significant,
    derived: &[holds(Reg::Cs, CODE_64), holds(Reg::Ss, DATA)],
    ..UserAbi::new(&x86::X86_64_ABI, FIRST_SEVEN.union(Reg::Flags.mask()).union(R8_TO_R15), SYSCALL)
};

const INT_80: Convention = Convention {
    number: Reg::Ax.number(),
    arguments: [Reg::Bx.number(), Reg::Cx.number(), Reg::Dx.number()],
    result: Reg::Ax.number(),
    changes: &[holds(Reg::Ax, NO_RESULT_YET)],
    unsaved: RegMask::EMPTY,
    callee_saved: RegMask::EMPTY,
};

const COMPAT: UserAbi = UserAbi {
    vectors: vector_sets::<8>,
    loadable: loadable::<DATA>,
    significant,
    derived: &[holds(Reg::Cs, CODE_32), holds(Reg::Ss, DATA)],
    ..UserAbi::new(
        &x86::I386_ABI,
        FIRST_SEVEN.union(Reg::Flags.mask()).union(x86::DATA_SEGMENTS).without(Reg::Gs.mask()),
        INT_80,
    )
};

const LEGACY: UserAbi = UserAbi {
    vectors: Vec::new,
    loadable: loadable::<LEGACY_DATA>,
    derived: &[holds(Reg::Cs, LEGACY_CODE), holds(Reg::Ss, LEGACY_DATA), holds(Reg::Gs, 0)],
    call: Convention { changes: &[holds(Reg::Ax, NO_RESULT_YET as u32 as u64)], ..INT_80 },
    ..COMPAT
};

fn loadable<const DATA_SELECTOR: u64>(number: u32, row: usize, pattern: u64) -> u64 {
    const ARITHMETIC_FLAGS: u64 = 0x8d5;
    const ALWAYS_SET: u64 = 0x202;
    if number == Reg::Flags.number() {
        (row as u64 * 0x1c5) & ARITHMETIC_FLAGS | ALWAYS_SET
    } else if x86::DATA_SEGMENTS.contains(number) {
        // A data selector works with any requested privilege level, so the three can differ.
        DATA_SELECTOR & !3 | (u64::from(number) + row as u64) & 3
    } else {
        pattern
    }
}

fn significant(number: u32) -> u64 {
    const RESUME_FLAG: u64 = 1 << 16;
    match Reg::from_number(number) {
        // The CPU sets it in the frame of a fault.
        Some(Reg::Flags) => !RESUME_FLAG,
        // Entry code leaves gs live and uses its slot as scratch, so only the width is known.
        Some(Reg::Gs) => !0xffff,
        // FRED puts event information above these selectors.
        Some(Reg::Cs | Reg::Ss) => 0xffff,
        _ => u64::MAX,
    }
}

/// A PMU that has xmm registers serves them only to a precise event, and the probe's are not.
fn refuses_xmm(pmu: Pmu) -> Option<Answer> {
    Some(Err(if pmu == Pmu::Hardware { libc::EINVAL } else { libc::EOPNOTSUPP }))
}

const CASES_64: &[Case] = &[
    Case::only("x86-64", "mode_switch", mode_switch).every_reader(),
    Case::each_abi("nmi_frame", nmi_frame),
    Case::only("i386", "skid_no_vdso", |cx| skid::without_vdso(cx, "/proc/sys/abi/vsyscall32"))
        .difference(skid::DIFFERENCE),
];

const CASES_32: &[Case] =
    &[Case::only("i386", "skid_no_vdso", |cx| skid::without_vdso(cx, "/proc/sys/vm/vdso_enabled"))
        .difference(skid::DIFFERENCE)];

/// The ABI word follows a far jump to 32-bit code and back, of which the kernel is not told.
fn mode_switch(cx: &mut Context) -> Observed {
    let mut task = cx.workload.spawn()?;
    let (rows, hello) = (task.plant(Plant::default())?, task.hello);
    let mut sampler = task.target().sample(&pmu::cpu_clock().dumps(cx.mask()))?;
    for wanted in [hello.narrow, hello.spin] {
        collect(&mut task, &mut sampler, action::NARROW | action::SPIN, |taken| {
            let (ip, mut expect) = (taken.ip(), rows.at(taken.ip()));
            if hello.narrow.contains(ip) {
                // The architecture leaves what 32-bit code cannot reach undefined.
                expect = expect.low_halves().ignoring(R8_TO_R15);
                expect = expect.word(Abi::BITS_32).with(Reg::Cs.number(), CODE_32);
            }
            wanted.contains(ip).then(|| expect.check_dumps(taken)).transpose()
        })?;
    }
    Ok("ABI 1 in 32-bit code, 2 outside".into())
}

/// A breakpoint that the kernel hits counts as an NMI, where only part of the user frame is
/// trusted.
fn nmi_frame(cx: &mut Context) -> Observed {
    let untrusted = nmi::untrusted(cx);
    let (mut task, rows) = contexts::reading_zeros(cx)?;
    let hello = task.hello;
    let attr = pmu::write_breakpoint(hello.scratch)?.in_kernel().regs_user(cx.mask());
    let mut sampler = task.target().sample(&attr)?;
    let expect = rows.in_call(hello.syscall.end);
    let expect = untrusted.iter().fold(expect, |expect, number| expect.with(number, u64::MAX));
    collect(&mut task, &mut sampler, action::SYSCALL, |taken| expect.check_user(taken).map(Some))?;
    Ok("bx and r12-r15 all ones, the rest true".into())
}
