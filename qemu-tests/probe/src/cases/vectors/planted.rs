//! The values in a task's vector registers, and the check of a sample against them.

use fastrand::Rng;
use perf_regs_uapi::RegMask;
use perf_regs_uapi::arm64::{self, FFR};
use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{Block, Kind, Request, Selection};

use super::served;
use crate::kernel::{Kernel, Length, VectorSet};
use crate::outcome::{Result, Stop, ensure};
use crate::perf::{Attr, Sampler, Taken};
use crate::workload::{Command, Hello, Plant, ROW_BYTES, ROWS, Task};

const DUMPS: [(&str, u64); 2] = [("REGS_USER", field::REGS_USER), ("REGS_INTR", field::REGS_INTR)];

pub struct Planted {
    set: VectorSet,
    /// The bytes in each vector.
    length: usize,
    rows: Vec<Vec<u8>>,
    hello: Hello,
    sp: u32,
    /// The most that an event may ask for.
    widest: Request,
    is_whole: bool,
}

impl Planted {
    /// Gives the task rows of vectors that no other has. Its stores fault by row.
    pub fn with_rows(kernel: &Kernel, task: &mut Task, set: VectorSet) -> Result<Self> {
        task.plant(Plant::store_by_row(&task.hello))?;
        Self::new(kernel, task, set)
    }

    /// The same, for a task that has its other rows.
    pub fn new(kernel: &Kernel, task: &mut Task, set: VectorSet) -> Result<Self> {
        let refused = || Stop::fail("EINVAL", "the kernel refuses every vector register");
        let widest = served::widest(kernel).ok_or_else(refused)?;
        let length = match set.length {
            Length::Fixed(bytes) => bytes,
            Length::Longest => 8 * usize::from(widest.vectors.words),
            Length::Chosen { bytes, is_streaming } => {
                usize::from(task.ask(Command::VectorLength { bytes, is_streaming })?.result as u16)
            }
        };
        let rng = &mut Rng::with_seed(u64::from(task.pid()) << 32 | length as u64);
        let rows: Vec<_> = (0..ROWS).map(|_| random_row(rng, set, length)).collect();
        task.ask(Command::Vectors { rows: &rows.concat(), set: set.number })?;
        let is_whole = kernel.numbering.vector_banks.iter().any(|bank| bank.is_whole);
        let sp = kernel.numbering.sp;
        Ok(Self { set, length, rows, hello: task.hello, sp, widest, is_whole })
    }

    /// Every register, as wide as the task has it.
    pub fn exact(&self) -> Request {
        let Request { vectors, predicates } = self.widest;
        let words = |bytes: usize, most| bytes.div_ceil(8).min(usize::from(most)) as u16;
        Request {
            vectors: Selection { words: words(self.length, vectors.words), ..vectors },
            predicates: Selection { words: words(self.length / 8, predicates.words), ..predicates },
        }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn widest(&self) -> Request {
        self.widest
    }

    /// Asks for `request` in both dumps, and for what [`Self::check`] needs.
    pub fn attr(&self, attr: Attr, request: &Request) -> Attr {
        let has_vg = matches!(self.set.length, Length::Chosen { .. });
        let vg = if has_vg { arm64::Reg::Vg.mask() } else { RegMask::EMPTY };
        let attr = attr.dumps(RegMask::bit(self.sp) | vg);
        DUMPS.iter().fold(attr, |attr, &(_, dump)| attr.vectors(dump, request))
    }

    /// Samples every register of the task.
    pub fn sample(&self, task: &Task, attr: Attr) -> Result<Sampler> {
        open(task, &self.attr(attr, &self.exact()))
    }

    /// Asks for some registers, at some width, in each dump that `attr` has.
    pub fn add_some(&self, attr: Attr, rng: &mut Rng) -> Attr {
        let Request { vectors, predicates } = self.widest;
        let words = [
            2 * rng.u16(1..=vectors.words / 2),
            rng.u16(predicates.words.min(1)..=predicates.words),
        ];
        DUMPS.iter().filter(|it| attr.sample_type & it.1 != 0).fold(attr, |attr, &(_, dump)| {
            let mut some = |all: Selection, words| {
                let part = if self.is_whole { u64::MAX } else { rng.u64(..) };
                let bits = [0, u64::MAX, part, part][rng.usize(..4)];
                Selection { mask: all.mask & RegMask::from_bits(bits), words }
            };
            let (vectors, predicates) = (some(vectors, words[0]), some(predicates, words[1]));
            attr.vectors(dump, &Request { vectors, predicates })
        })
    }

    /// Checks a sample of an event from [`Self::attr`]. One from where the task has a row in its
    /// registers must have that row, which is returned. One from the kernel must have no vectors.
    pub fn check(&self, taken: &Taken) -> Result<Option<usize>> {
        let Hello { spin, store, rows, .. } = self.hello;
        let is_planted = spin.contains(taken.ip()) || taken.ip() == store.start;
        if !taken.in_user_mode() {
            return check_none(taken).map(|()| None);
        } else if !is_planted {
            return Ok(None);
        }
        let row = taken.user(self.sp).unwrap_or(0).wrapping_sub(rows) as usize / ROW_BYTES;
        ensure!(row < ROWS, "wrong register values", "sp points at no row");
        if let Some(vg) = taken.user(arm64::Reg::Vg.number()) {
            ensure!(8 * vg == self.length as u64, "wrong vg", "vg is {vg} with {:?}", self.set);
        }
        self.check_row(taken, row).map(|()| Some(row))
    }

    /// Each dump must have all that the event has asked for, from `row`.
    pub fn check_row(&self, taken: &Taken, row: usize) -> Result {
        for (name, request, block) in blocks(taken) {
            let block = block.ok_or_else(|| Stop::fail("no vectors", format!("none in {name}")))?;
            for kind in [Kind::Vector, Kind::Predicate] {
                let Selection { mask, words } = request.of(kind);
                let found: RegMask = block.iter(kind, &request).map(|it| it.0).collect();
                ensure!(found == mask, "no vectors", "{name} has {kind:?} {found}, not {mask}");
                for (number, actual) in block.iter(kind, &request) {
                    let actual: Vec<_> = actual.iter().flat_map(u64::to_le_bytes).collect();
                    let mut expected = self.bytes(row, kind, number as usize).to_vec();
                    expected.resize(8 * usize::from(words), 0);
                    ensure!(
                        self.is_same(&actual, &expected),
                        "wrong vector values",
                        "{name}, {:?}: {kind:?} {number}: expected {expected:02x?}, actual {actual:02x?}",
                        self.set
                    );
                }
            }
        }
        Ok(())
    }

    /// A load of an XMM register leaves the rest of YMM as an earlier set had it.
    fn is_same(&self, actual: &[u8], expected: &[u8]) -> bool {
        let compared = if self.is_whole { self.length.min(expected.len()) } else { expected.len() };
        actual.len() == expected.len() && actual[..compared] == expected[..compared]
    }

    fn bytes(&self, row: usize, kind: Kind, number: usize) -> &[u8] {
        let (vectors, predicates) = self.rows[row].split_at(self.set.vectors * self.length);
        let register = match kind {
            Kind::Vector => vectors.chunks(self.length).nth(number),
            Kind::Predicate => predicates.chunks(self.length / 8).nth(number),
        };
        register.unwrap_or_default()
    }
}

fn random_row(rng: &mut Rng, set: VectorSet, length: usize) -> Vec<u8> {
    let mut row = vec![0; set.vectors * length + set.predicates * length / 8];
    rng.fill(&mut row);
    // FFR can hold only a run of set bits from its lowest on.
    if set.predicates > FFR as usize {
        let (start, lanes) = (row.len() - length / 8, rng.usize(1..=length));
        for (index, byte) in row[start..].iter_mut().enumerate() {
            *byte = ((1u16 << lanes.saturating_sub(8 * index).min(8)) - 1) as u8;
        }
    }
    row
}

/// An event with a ring for a few rounds of the longest vectors.
pub fn open(task: &Task, attr: &Attr) -> Result<Sampler> {
    task.target().open(attr, None)?.map(1 << 20)?.enabled()
}

/// For each dump that is to have a block: its name, the request, and the block.
pub fn blocks<'a>(
    taken: &Taken<'a>,
) -> impl Iterator<Item = (&'static str, Request, Option<Block<'a>>)> {
    let (attr, dumps) = (taken.attr, [taken.regs_user, taken.regs_intr]);
    DUMPS.into_iter().zip(dumps).filter_map(|((name, field), dump)| {
        Some((name, attr.vector_request(field)?, dump?.vectors()))
    })
}

pub fn check_none(taken: &Taken) -> Result {
    for (name, _, block) in blocks(taken) {
        let is_empty = block.is_none_or(|block| block.is_empty());
        ensure!(is_empty, "vectors from the kernel", "{name} has some at {:#x}", taken.ip());
    }
    Ok(())
}
