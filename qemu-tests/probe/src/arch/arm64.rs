use std::collections::BTreeSet;

use perf_regs_uapi::arm64::{self, Reg};
use perf_regs_uapi::{Abi, RegMask, aarch32};

use super::Port;
use crate::case::{Case, Context, Observed};
use crate::cases::{collect_few, masks, values, vectors};
use crate::kernel::{Answer, Convention, Kernel, LAST_ADDRESS, Length, Source, UserAbi, VectorSet};
use crate::machine::cpu_has;
use crate::outcome::{Attempt, Stop, ensure};
use crate::perf::pmu::{self, Pmu};
use crate::sys::Pinned;
use crate::workload::{Command, Plant, action};

pub const ARM64: Port = Port {
    kernel: Kernel {
        machines: &["aarch64"],
        numbering: &arm64::ARM64,
        abis: &[AARCH64, AARCH32],
        private: RegMask::EMPTY,
        extended: serves_vg,
        addresses: &[0xfff0_0000_0000_0000..=LAST_ADDRESS],
        thread_word: Abi::BITS_64,
        forgets_vdso: false,
        switches_blind: false,
        bpf_pc: 32,
    },
    cases: &[CASES, vectors::CASES],
};

const CALL: Convention = Convention {
    number: Reg::X8.number(),
    arguments: [Reg::X0.number(), Reg::X1.number(), Reg::X2.number()],
    result: Reg::X0.number(),
    changes: &[],
    unsaved: RegMask::EMPTY,
    callee_saved: RegMask::EMPTY,
};

const AARCH64: UserAbi = UserAbi {
    vectors: vector_sets,
    ..UserAbi::new(&arm64::AARCH64_ABI, RegMask::range(Reg::X0.number(), Reg::Lr.number()), CALL)
};

/// NEON, then streaming SVE and SVE at each length.
fn vector_sets() -> Vec<VectorSet> {
    let at = |number, predicates, is_streaming| {
        move |bytes| VectorSet {
            number,
            vectors: 32,
            predicates,
            length: Length::Chosen { bytes, is_streaming },
        }
    };
    let streaming = (4..=8).map(|power| 1 << power).map(at(2, 16, true)).filter(|_| cpu_has("sme"));
    let sve = (16..=256).step_by(16).map(at(1, 17, false)).filter(|_| has_sve());
    [VectorSet::fixed(0, 32, 16)].into_iter().chain(streaming).chain(sve).collect()
}

pub const AARCH32: UserAbi = UserAbi {
    vectors: || vec![VectorSet::fixed(0, 16, 16)],
    derived: &[
        (Reg::Lr.number(), Source::Register(aarch32::Reg::Lr.number())),
        (Reg::Sp.number(), Source::Register(aarch32::Reg::Sp.number())),
        (Reg::Pc.number(), Source::Register(aarch32::Reg::Pc.number())),
    ],
    ..UserAbi::new(
        &aarch32::AARCH32_ABI,
        aarch32::AARCH32.general.without(aarch32::Reg::Sp.mask().union(aarch32::Reg::Pc.mask())),
        Convention { number: aarch32::Reg::R7.number(), ..CALL },
    )
};

fn has_sve() -> bool {
    cpu_has("sve")
}

fn serves_vg(pmu: Pmu) -> Option<Answer> {
    if has_sve() { (pmu == Pmu::Hardware).then_some(Ok(())) } else { Some(Err(libc::EINVAL)) }
}

const CASES: &[Case] = &[
    Case::only("aarch32", "both_numberings", both_numberings).every_reader(),
    Case::once("vg_needs_sve", vg_needs_sve),
    Case::only("aarch64", "vg_hardware", |cx| vg(cx, Pmu::Hardware)),
    Case::only("aarch64", "vg_software", |cx| vg(cx, Pmu::Software))
        .difference(VG)
        .toured("vg on a software event"),
    Case::only("aarch64", "vg_tracepoint", |cx| vg(cx, Pmu::Tracepoint)).difference(VG),
    Case::only("aarch64", "vg_breakpoint", |cx| vg(cx, Pmu::Breakpoint)).difference(VG),
];
const VG: &str = "vg-software";

/// What a 32-bit perf asks for, and what a 64-bit unwinder asks for, each without the other.
fn both_numberings(cx: &mut Context) -> Observed {
    let (mut task, rows) = values::faulting(cx)?;
    for mask in [aarch32::AARCH32.general, Reg::Lr.mask() | Reg::Sp.mask() | Reg::Pc.mask()] {
        values::check_faults(&mut task, &rows, &pmu::page_faults().dumps(mask), |expect| expect)?;
    }
    Ok("sp, lr and pc in both places".into())
}

fn vg_needs_sve(cx: &mut Context) -> Observed {
    if has_sve() {
        return Err(Stop::skip("this CPU has SVE"));
    }
    for attr in Pmu::ALL.into_iter().filter_map(|pmu| pmu.any_event().ok()) {
        masks::check_answer(cx, &attr, Reg::Vg.mask(), Err(libc::EINVAL))?;
    }
    Ok("EINVAL".into())
}

/// vg follows the task's vector length, which changes while the event runs.
fn vg(cx: &mut Context, pmu: Pmu) -> Observed {
    /// `PR_SVE_VL_LEN_MASK`.
    const LENGTH: u64 = 0xffff;
    if !has_sve() {
        return Err(Stop::skip("this CPU has no SVE"));
    }
    // On a busy host each short sleep can be over before it begins. With one CPU for both, the task
    // still has to give way to the probe.
    let _pinned = Pinned::here().attempt("stay on one CPU")?;
    let mut task = cx.workload.spawn()?;
    let hello = task.hello;
    let (attr, plant, actions) = match pmu {
        Pmu::Software | Pmu::Hardware => (pmu.any_event()?, Plant::default(), action::SPIN),
        Pmu::Tracepoint => {
            (pmu.any_event()?, Plant::call(hello.nr_nanosleep, &[hello.nap, 0]), action::SYSCALL)
        }
        Pmu::Breakpoint => {
            (pmu::write_breakpoint(hello.scratch)?, Plant::store(hello.scratch), action::STORE)
        }
    };
    task.plant(plant)?;
    let mut sampler = task.target().sample(&attr.dumps(cx.mask() | Reg::Vg.mask()))?;
    let mut seen = BTreeSet::new();
    // The kernel rounds each down to a length that the CPU has.
    for bytes in [16, 256, 32, 64] {
        let expected = (task.ask(Command::VectorLength { bytes, is_streaming: false })?.result
            as u64
            & LENGTH)
            / 8;
        sampler.drain(|_| Ok(()))?;
        collect_few(&mut task, &mut sampler, actions, |taken| {
            // A sample that skidded has no vg in REGS_INTR. The skid cases check those.
            let pc = |dump: Option<perf_regs_uapi::Dump>| dump?.get(Reg::Pc.number());
            if matches!(pmu, Pmu::Hardware) && pc(taken.regs_intr) != pc(taken.regs_user) {
                return Ok(false);
            }
            for (name, dump) in taken.dumps() {
                let actual = dump.get(Reg::Vg.number()).unwrap_or(0);
                ensure!(
                    actual == expected,
                    "wrong vg",
                    "aarch64 {name}: vg: expected {expected:#x}, actual {actual:#x}"
                );
            }
            Ok(true)
        })?;
        seen.insert(expected);
    }
    cx.note(format_args!("vg was {seen:?}"));
    Ok("served, and follows the vector length".into())
}
