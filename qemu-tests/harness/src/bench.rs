//! What a sample costs, in guest instructions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use object::elf::SHF_EXECINSTR;
use object::{Object, ObjectSection, SectionFlags};
use perf_regs_guest::Job;
use perf_regs_kernel_build::{Backend, Target};
use serde::Serialize;

use crate::{Extras, Lab};

/// The sample that the others are measured against.
const BASELINE: &str = "no-registers";
/// Samples that differ from the baseline only in their dumps.
const ONLY_A_DUMP: [&str; 7] = [
    "vectors",
    "one-register",
    "pc-sp-fp",
    "alternate",
    "dwarf-mask",
    "user-and-intr",
    "compat-task",
];
/// A kernel parameter of the test kernel, and the prefix of the line that it logs.
const STACK_USE: &str = "perf_regs_stack_use";
/// With this one, a stock test kernel runs the perf core's own loop over vector registers.
const VECTOR_LOOP: &str = "perf_regs_vector_loop";

/// A figure for each backend.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pair<T> {
    /// With the kernel's own.
    pub stock: T,
    /// With ours.
    pub rust: T,
}

/// One kind of sample.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// Its name.
    pub name: String,
    /// The 64-bit words in its dumps, with their ABI words.
    pub words: u64,
    /// Instructions for the whole sample.
    pub sample: Pair<i64>,
    /// What the dumps add to a sample without registers.
    pub dump: Option<Pair<i64>>,
    /// A load and a store for each machine word of the dumps.
    pub floor: u64,
}

/// One target's figures.
#[derive(Clone, Debug, Serialize)]
pub struct Bench {
    /// The target's name.
    pub target: &'static str,
    /// The kinds of sample.
    pub rows: Vec<Row>,
    /// The code in the backend's object file. `None` for a prebuilt image.
    pub code_bytes: Pair<Option<u64>>,
    /// The deepest stack that preparing and writing a sample takes. `None` for a prebuilt image.
    pub stack_bytes: Pair<Option<u64>>,
}

/// A [`Bench`], with the sizes of its records.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The instructions.
    #[serde(flatten)]
    pub bench: Bench,
    /// The bytes of one sample in the ring buffer, by the name of its row.
    pub record_bytes: BTreeMap<String, Pair<u64>>,
}

/// A line of the probe's output.
struct Measured {
    name: String,
    instructions: i64,
    words: u64,
    bytes: u64,
}

/// One kernel's figures.
struct Side {
    rows: Vec<Measured>,
    code_bytes: Option<u64>,
    stack_bytes: Option<u64>,
}

impl Bench {
    /// Measures a stock kernel, and the chosen one beside it.
    pub fn run(lab: &Lab, target: &'static Target) -> Result<Self> {
        Figures::run(lab, target).map(|figures| figures.bench)
    }
}

impl Figures {
    /// Measures a stock kernel, and the chosen one beside it.
    pub fn run(lab: &Lab, target: &'static Target) -> Result<Self> {
        let stock = Side::measure(lab, target, Backend::Stock, false)?;
        let rust = Side::measure(lab, target, lab.choice.backend, true)?;
        let both = |name: &str| {
            Some(Pair { stock: stock.row(name)?.instructions, rust: rust.row(name)?.instructions })
        };
        let base = both(BASELINE).context("the probe measured no sample without registers")?;
        let each_word = if target.native().elf.wide { 2 } else { 4 };
        let row = |Measured { name, words, .. }: &Measured| {
            let sample = both(name)?;
            let dump = Pair { stock: sample.stock - base.stock, rust: sample.rust - base.rust };
            let dump = ONLY_A_DUMP.contains(&name.as_str()).then_some(dump);
            Some(Row { name: name.clone(), words: *words, sample, dump, floor: words * each_word })
        };
        let bytes = |ours: &Measured| {
            Some((
                ours.name.clone(),
                Pair { stock: stock.row(&ours.name)?.bytes, rust: ours.bytes },
            ))
        };
        let record_bytes = rust.rows.iter().filter(|row| row.bytes > 0).filter_map(bytes).collect();
        let bench = Bench {
            target: target.name,
            rows: rust.rows.iter().filter_map(row).collect(),
            code_bytes: Pair { stock: stock.code_bytes, rust: rust.code_bytes },
            stack_bytes: Pair { stock: stock.stack_bytes, rust: rust.stack_bytes },
        };
        Ok(Self { bench, record_bytes })
    }
}

impl Side {
    fn row(&self, name: &str) -> Option<&Measured> {
        self.rows.iter().find(|row| row.name == name)
    }

    fn measure(lab: &Lab, target: &'static Target, backend: Backend, chosen: bool) -> Result<Self> {
        let mut code_bytes = None;
        let mut guest = lab.guest_of(target, || match &lab.choice.image {
            Some(image) if chosen => Ok(image.clone()),
            _ => {
                let image = lab.test_kernel(target, backend, Extras::Models)?.build(&lab.cache)?;
                code_bytes = Some(code_size(&fs_err::read(image.backend_object())?)?);
                Ok(image.path)
            }
        })?;
        (guest.cpus, guest.count_instructions) = (1, true);
        // x86 would calibrate that timer by spinning, which takes a minute when instructions count.
        guest.append.extend([STACK_USE, VECTOR_LOOP, "nolapic_timer"].map(str::to_owned));
        // What is copied of a main thread depends on where its stack starts.
        guest.append.push("norandmaps".to_owned());

        let mut job = Job::new(target, &[])?;
        job.tool("probe", &lab.probe(target, target.native())?)?;
        job.run(["probe", "bench", "--bytes"]);
        let outcome = guest.run(&job)?;
        let step = outcome.steps.first().context("the probe did not run")?;
        ensure!(step.status == 0, "cannot measure: {}", String::from_utf8_lossy(&step.stderr));

        let row = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, instructions, words, bytes] => Some(Measured {
                name: name.to_owned(),
                instructions: instructions.parse().ok()?,
                words: words.parse().ok()?,
                bytes: bytes.parse().ok()?,
            }),
            _ => None,
        };
        let rows: Option<_> = String::from_utf8_lossy(&step.stdout).lines().map(row).collect();
        let logged = |line: &String| line.strip_prefix(STACK_USE)?.strip_prefix(": ")?.parse().ok();
        let stack_bytes = outcome.log.iter().find_map(logged);
        Ok(Self { rows: rows.context("the probe's output is garbled")?, code_bytes, stack_bytes })
    }
}

fn code_size(object: &[u8]) -> Result<u64> {
    let file = object::File::parse(object)?;
    let is_code = |flags| matches!(flags, SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_EXECINSTR));
    Ok(file
        .sections()
        .filter(|section| is_code(section.flags()))
        .map(|section| section.size())
        .sum())
}
