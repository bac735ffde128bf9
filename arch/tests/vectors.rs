//! The block of vector registers, from models of each architecture's unit.

mod ring;

use std::cell::Cell;

use perf_regs_arch::arm64::vectors::{self as arm64, Fpsimd, Loaded, Saved, Store};
use perf_regs_arch::riscv::vectors::{self as riscv, VectorState};
use perf_regs_arch::x86::vectors::{self as x86, Fpu, Width};
use perf_regs_core::vectors::{self, Unit};
use perf_regs_uapi::RegMask;
use perf_regs_uapi::vector::{Kind, Request, Selection};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ring::check_every_split;

/// What the CPU has of another task's or of the kernel's.
const FOREIGN: u8 = 0xee;

/// A task's registers, and where they are.
#[derive(Clone, Debug)]
struct Task {
    length: usize,
    /// It has used SVE, V or AVX.
    is_wide: bool,
    is_loaded: bool,
    has_ffr: bool,
    /// The vectors and then the predicates, each at its length.
    state: Vec<u8>,
    /// The low and the high 16 bytes of each vector.
    halves: [Vec<u8>; 2],
}

impl Task {
    fn new(length: usize, [is_wide, is_loaded, has_ffr]: [bool; 3]) -> Self {
        let byte = |index: usize| 1 + (index * 7 % 199) as u8;
        let mut state: Vec<_> = (0..32 * length + 17 * (length / 8)).map(byte).collect();
        let ffr = state.len() - length / 8;
        state[ffr..].iter_mut().for_each(|byte| *byte *= u8::from(has_ffr));
        let half = |start: usize| {
            state
                .chunks(length)
                .take(32)
                .flat_map(|it| it.iter().skip(start).take(16))
                .copied()
                .collect()
        };
        Self { length, is_wide, is_loaded, has_ffr, halves: [half(0), half(16)], state }
    }

    fn register(&self, kind: Kind, number: u32) -> &[u8] {
        let (vectors, predicates) = self.state.split_at(32 * self.length);
        match kind {
            Kind::Vector => vectors.chunks(self.length).nth(number as usize).unwrap(),
            Kind::Predicate => predicates.chunks(self.length / 8).nth(number as usize).unwrap(),
        }
    }

    /// Stores as the CPU would. It panics past the end of `to`.
    fn store(to: &[Cell<u64>], words: usize, registers: impl Iterator<Item = Vec<u8>>) {
        for (slot, register) in registers.enumerate() {
            for (index, byte) in register.into_iter().enumerate() {
                let (word, shift) = (&to[slot * words + index / 8], index % 8 * 8);
                word.set(word.get() & !(0xff << shift) | u64::from(byte) << shift);
            }
        }
    }

    /// The CPU's register, of which the task owns so many bytes if it is loaded.
    fn in_cpu(&self, kind: Kind, number: u32, bytes: usize, owned: usize) -> Vec<u8> {
        let own = self.register(kind, number).iter().take(if self.is_loaded { owned } else { 0 });
        own.copied().chain(std::iter::repeat(FOREIGN)).take(bytes).collect()
    }

    /// The block in which each register has the bytes that the task `owns`, and then zeros.
    fn check(&self, unit: &impl Unit, request: Request, owns: impl Fn(Kind) -> usize) {
        assert!(vectors::is_valid(unit, &request));
        let both = [Kind::Vector, Kind::Predicate].map(|kind| (kind, request.of(kind)));
        let mut expected: Vec<u64> =
            both.iter().flat_map(|(_, it)| [it.mask.len() as u64, it.words.into()]).collect();
        for (kind, Selection { mask, words }) in both {
            for number in mask.iter() {
                let mut bytes = self.register(kind, number)[..owns(kind)].to_vec();
                bytes.resize(8 * usize::from(words), 0);
                expected.extend(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
            }
        }
        check_every_split(&expected, |ring| vectors::write(ring, &request, unit));
    }
}

impl Fpsimd for &Task {
    fn is_present(&self) -> bool {
        true
    }

    fn longest(&self) -> usize {
        if self.length > 16 { 256 } else { 0 }
    }

    fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    fn loaded(&self) -> Loaded {
        let Task { length, has_ffr, .. } = **self;
        if self.is_wide { Loaded::Sve { length, has_ffr } } else { Loaded::Neon }
    }

    fn saved(&self) -> Saved<'_> {
        assert!(!self.is_loaded, "the saved state is stale");
        match self.is_wide {
            true => Saved::Sve { state: &self.state, length: self.length },
            false => Saved::Neon(&self.halves[0]),
        }
    }

    fn store(&self, store: Store, mask: RegMask, to: &[Cell<u64>], words: usize) {
        assert!(store != Store::P || self.has_ffr || !mask.contains(16), "rdffr would trap");
        let (kind, bytes, owned) = match store {
            Store::V => (Kind::Vector, 16, 16),
            Store::Z => (Kind::Vector, self.length, if self.is_wide { self.length } else { 16 }),
            Store::P => (Kind::Predicate, self.length / 8, usize::from(self.is_wide) * self.length),
        };
        Task::store(to, words, mask.iter().map(|number| self.in_cpu(kind, number, bytes, owned)));
    }
}

impl VectorState for &Task {
    fn length(&self) -> usize {
        self.length
    }

    fn is_used(&self) -> bool {
        self.is_wide
    }

    fn saved(&self) -> Option<&[u8]> {
        (!self.is_loaded).then_some(&self.state)
    }

    fn store(&self, mask: RegMask, to: &[Cell<u64>], words: usize) {
        let (kind, owned) = (Kind::Vector, usize::from(self.is_wide) * self.length);
        Task::store(
            to,
            words,
            mask.iter().map(|number| self.in_cpu(kind, number, self.length, owned)),
        );
    }
}

impl Fpu for &Task {
    fn has_avx(&self) -> bool {
        self.length > 16
    }

    fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    fn saved(&self, width: Width) -> &[u8] {
        match width {
            Width::Xmm => &self.halves[0],
            Width::Ymm if self.is_wide => &self.halves[1],
            Width::Ymm => &[],
        }
    }

    fn store(&self, width: Width, to: &[Cell<u64>]) {
        let bytes = 8 * width as usize;
        Task::store(
            to,
            width as usize,
            (0..16).map(|it| self.in_cpu(Kind::Vector, it, bytes, bytes)),
        );
    }
}

fn request(
    (vectors, vector_words): (u64, u16),
    (predicates, predicate_words): (u64, u16),
) -> Request {
    Request {
        vectors: Selection::new(vectors, vector_words),
        predicates: Selection::new(predicates, predicate_words),
    }
}

fn mask(bits: u32) -> impl Strategy<Value = u64> {
    prop_oneof![Just((1 << bits) - 1), Just(0), 0..1u64 << bits]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn arm64_gives_what_the_task_has_and_then_zeros(
        granules in 2..=16usize, flags: [bool; 3], vectors in mask(32), predicates in mask(17),
        words in prop_oneof![Just(None), Just(Some(2)), (2..=9u16).prop_map(Some)], few in 1..=4u16,
    ) {
        let task = Task::new(16 * granules, flags);
        // Whole blocks of the longest vectors would only make the test slow.
        let vectors = if words.is_none() && granules > 4 { vectors & 0x8000_00f1 } else { vectors };
        let request = request((vectors, words.unwrap_or(2 * granules as u16)), (predicates, few));
        task.check(&arm64::Vectors(&task), request, |kind| match (kind, task.is_wide) {
            (Kind::Vector, true) => task.length,
            (Kind::Vector, false) => 16,
            (Kind::Predicate, is_wide) => usize::from(is_wide) * task.length / 8,
        });
    }

    #[test]
    fn riscv_gives_zeros_until_the_task_has_used_the_unit(
        power in 2..=6u32, flags: [bool; 3], vectors in mask(32), words in 1..=8u16,
    ) {
        let task = Task::new(1 << power, flags);
        let request = request((vectors, words.min(task.length.div_ceil(8) as u16)), (0, 0));
        task.check(&riscv::Vectors(&task), request, |_| usize::from(task.is_wide) * task.length);
    }
}

#[test]
fn x86_joins_the_saved_halves_and_gives_zeros_for_one_that_is_not_saved() {
    for (is_wide, is_loaded, words) in
        [(true, true, 4), (true, true, 2), (true, false, 4), (true, false, 2), (false, false, 4)]
    {
        let task = Task::new(32, [is_wide, is_loaded, true]);
        let owns = |_| if is_wide { 32 } else { 16 };
        task.check(&x86::Vectors(&task), request((0xffff, words), (0, 0)), owns);
    }
}

#[test]
fn what_a_cpu_lacks_is_refused() {
    let [narrow, wide, huge] = [16, 32, 512].map(|length| Task::new(length, [true; 3]));
    let x86 = |task, vectors| vectors::is_valid(&x86::Vectors(task), &request(vectors, (0, 0)));
    assert!(x86(&wide, (0xffff, 4)) && x86(&narrow, (0xffff, 2)) && x86(&wide, (0, 4)));
    assert!(!x86(&narrow, (0xffff, 4)));
    for refused in [(0xff, 2), (0xffff, 3), (0xffff, 8), (0xffff_ffff, 4), (0xffff, 0)] {
        assert!(!x86(&wide, refused), "{refused:?}");
    }

    let arm64 = |task, vectors, predicates| {
        vectors::is_valid(&arm64::Vectors(task), &request(vectors, predicates))
    };
    assert!(arm64(&narrow, (5, 2), (0, 0)) && arm64(&wide, (5, 32), (1 << 16, 4)));
    assert!(!arm64(&narrow, (5, 4), (0, 0)) && !arm64(&narrow, (0, 0), (1, 1)));
    assert!(!arm64(&wide, (1 << 32, 2), (0, 0)) && !arm64(&wide, (0, 0), (1 << 17, 1)));

    let riscv =
        |task, words| vectors::is_valid(&riscv::Vectors(task), &request((1, words), (0, 0)));
    assert!(riscv(&wide, 4) && !riscv(&wide, 5) && !riscv(&huge, 2));
}

#[test]
fn blocks_must_fit_a_record_beside_the_call_chain() {
    let longest = [Some(request((0xffff_ffff, 32), (0x1_ffff, 4))); 2];
    let fits = |chain| vectors::fits::<arm64::Vectors<&Task>>(longest, RegMask::bit(46), chain);
    assert!(fits(127) && !fits(6000));
    assert!(!vectors::fits::<x86::Vectors<&Task>>([None; 2], RegMask::bit(32), 0));
}
