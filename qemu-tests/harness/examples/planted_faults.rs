//! Plants one fault at a time in a backend, and reports whether the guest probe catches it.
//!
//! Arguments name the targets; by default there is one for each architecture.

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

fn main() -> Result<ExitCode> {
    let mut names: Vec<_> = std::env::args().skip(1).collect();
    if names.is_empty() {
        names = ["x86_64", "arm64", "mips"].map(str::to_owned).into();
    }
    let lab = Lab::open(Choice::default())?;
    let (mut planted, mut caught) = (0, 0);
    for name in names {
        let target = Target::named(&name)?;
        let own = OWN
            .iter()
            .filter(|(arch, _)| *arch == target.registers.name)
            .flat_map(|(_, faults)| faults);
        for &(what, file, right, wrong) in own.chain(&EVERYWHERE) {
            let mut kernel = lab.test_kernel(target, Backend::Rust, Extras::Models)?;
            kernel.plant(&lab.cache, file, right, wrong)?;
            let faulty = Lab::open(Choice {
                image: Some(kernel.build(&lab.cache)?.path),
                ..Choice::default()
            })?;

            // These few cases are enough, and a kernel that writes short records may upset the
            // rest.
            let mut failed = Vec::new();
            for filter in ["regs_user/*", "mask_bits_software*"] {
                let mut suite = Suite::chosen(&faulty, target)?;
                suite.filter(filter);
                if failed.is_empty() {
                    failed = suite.run(|_| Ok(()))?;
                    failed
                        .retain(|case| case.verdict == Verdict::Failed && case.filter().is_some());
                }
            }
            match failed.first() {
                Some(case) => println!(
                    "{name}: {what}: caught by {}: {}",
                    case.title(),
                    case.messages.join("; ")
                ),
                None => println!("{name}: {what}: MISSED"),
            }
            planted += 1;
            caught += usize::from(!failed.is_empty());
        }
    }
    println!("{caught} of {planted} planted faults were caught");
    Ok(if caught == planted { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
