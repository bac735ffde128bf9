//! Plants one fault at a time in a backend, and reports whether the guest probe catches it.
//!
//! Arguments name the targets, or are `vectors` for the faults in vector registers. The default is
//! that, and x86_64, arm64 and mips.

use std::process::ExitCode;

use anyhow::Result;
use perf_regs_guest::Choice;
use perf_regs_harness::suite::{Suite, Verdict};
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::{Backend, Target};

/// What it is, the file, the right text and the wrong one.
type Fault = (&'static str, &'static str, &'static str, &'static str);

const SWAP: &str = "two registers swapped";
const ABI: &str = "the ABI word wrong";

const EVERYWHERE: [Fault; 2] = [
    (
        "a reserved bit accepted",
        "core/backend.rs",
        "mask.without(Self::ARCH.general | extended)",
        "mask.without(Self::ARCH.general | extended | RegMask::bit(Self::ARCH.general.len() as u32 + 8))",
    ),
    (
        "a dump's last word dropped",
        "core/dump.rs",
        "    let mut rest = room;\n",
        "    let mask = mask.without(RegMask::bit(63u32.wrapping_sub(mask.bits().leading_zeros())));\n    let mut rest = room;\n",
    ),
];

const MIPS: [Fault; 2] = [
    (
        SWAP,
        "arch/mips/backend.rs",
        "slot::regs + number as usize",
        "slot::regs + (number ^ (number / 2 == 10) as u32) as usize",
    ),
    (
        ABI,
        "arch/mips/backend.rs",
        "<$word>::BITS == 32 || task.narrow_registers",
        "<$word>::BITS != 32 && task.narrow_registers",
    ),
];

const X86_SWAP: (&str, &str) = (
    "Some(Reg::Si) => words[slot::si],\n            Some(Reg::Di) => words[slot::di],",
    "Some(Reg::Si) => words[slot::di],\n            Some(Reg::Di) => words[slot::si],",
);

/// By register numbering.
const OWN: [(&str, [Fault; 2]); 4] = [
    (
        "x86_64",
        [
            (SWAP, "arch/x86/x86_64.rs", X86_SWAP.0, X86_SWAP.1),
            (ABI, "arch/x86/x86_64.rs", "cs == USER_CS ||", "cs != 0 ||"),
        ],
    ),
    (
        "i386",
        [
            (SWAP, "arch/x86/i386.rs", X86_SWAP.0, X86_SWAP.1),
            (ABI, "arch/x86/i386.rs", "Abi::BITS_32", "Abi::BITS_64"),
        ],
    ),
    (
        "arm64",
        [
            (
                SWAP,
                "arch/arm64/backend.rs",
                "=> x(number),",
                "=> x(number ^ (number / 2 == 10) as u32),",
            ),
            (ABI, "arch/arm64/backend.rs", "if task.compat {", "if task.compat && false {"),
        ],
    ),
    ("mips", MIPS),
];

/// These need Linux 7.3. They are in code that all architectures share, so one target is enough.
const VECTORS: [Fault; 3] = [
    (
        "the CPU's vectors not stored",
        "core/vectors.rs",
        "unit.store(store, mask, room, words);",
        "let _ = (store, room);",
    ),
    (
        "two saved vectors swapped",
        "core/vectors.rs",
        "bytes, number as usize);",
        "bytes, number as usize ^ 1);",
    ),
    (
        "vectors in a sample from the kernel",
        "arch/boundary/vectors.rs",
        "c::perf_regs_helper_is_own_user_frame(regs)",
        "!regs.is_null()",
    ),
];

/// Whether one of the cases that `filters` choose fails on a kernel with `fault`.
fn is_caught(lab: &Lab, target: &'static Target, fault: &Fault, filters: &[&str]) -> Result<bool> {
    let (name, &(what, file, right, wrong)) = (target.name, fault);
    let mut kernel = lab.test_kernel(target, Backend::Rust, Extras::Models)?;
    kernel.plant(&lab.cache, file, right, wrong)?;
    let image = Some(kernel.build(&lab.cache)?.path);
    let faulty = lab.with_choice(Choice { image, ..Choice::default() })?;

    for filter in filters {
        let mut suite = Suite::chosen(&faulty, target)?;
        suite.filter(filter);
        let cases = suite.run(|_| Ok(()))?;
        let failed = cases.iter().find(|it| it.verdict == Verdict::Failed && it.filter().is_some());
        if let Some(case) = failed {
            println!("{name}: {what}: caught by {}: {}", case.title(), case.messages.join("; "));
            return Ok(true);
        }
    }
    println!("{name}: {what}: MISSED");
    Ok(false)
}

fn main() -> Result<ExitCode> {
    let mut names: Vec<_> = std::env::args().skip(1).collect();
    if names.is_empty() {
        names = ["x86_64", "arm64", "mips", "vectors"].map(str::to_owned).into();
    }
    let mut results = Vec::new();
    for name in names {
        let lab = Lab::open(Choice::default())?;
        if name == "vectors" {
            let (lab, target) = (lab.with_release("7.3".parse()?), Target::named("x86_64")?);
            for fault in &VECTORS {
                results.push(is_caught(&lab, target, fault, &["vector_*"])?);
            }
            continue;
        }
        let target = Target::named(&name)?;
        let own = OWN.iter().filter(|(arch, _)| *arch == target.registers.name);
        for fault in own.flat_map(|(_, faults)| faults).chain(&EVERYWHERE) {
            // These few cases are enough, and a kernel that writes short records may upset the
            // rest.
            results.push(is_caught(&lab, target, fault, &["regs_user/*", "mask_bits_software*"])?);
        }
    }
    let (planted, caught) = (results.len(), results.iter().filter(|&&it| it).count());
    println!("{caught} of {planted} planted faults were caught");
    Ok(if caught == planted { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
