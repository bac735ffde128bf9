// SPDX-License-Identifier: GPL-2.0-only

//! Holds each backend against the kernel's own, on random frames and masks.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::process::Stdio;

use perf_regs_arch::arm64;
use perf_regs_arch::mips::{bits32, bits64};
use perf_regs_arch::x86::nmi::{self, Code, Place, Stack};
use perf_regs_arch::x86::{i386, x86_64, xmm};
use perf_regs_core::{Backend, task_abi};
use perf_regs_oracle::Stock;
use perf_regs_uapi::mips::KERNEL_ONLY;
use perf_regs_uapi::{Abi, RegMask};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const INDICES: std::ops::Range<i32> = -2..66;
/// How many registers of the frame from `perf_get_regs_user` are compared.
const SEEN: u32 = 24;

#[derive(Clone, Debug)]
struct Question {
    narrow_task: bool,
    sve_bytes: u32,
    in_nmi: bool,
    mask: u64,
    nmi_sp_offset: u64,
    xmm: Option<[u64; 32]>,
    /// Each backend takes as many words as its frame has, cut to its width.
    words: Vec<u64>,
}

impl xmm::Pmu for &Question {
    fn xmm(&self) -> Option<&[u64; 32]> {
        self.xmm.as_ref()
    }
}

impl arm64::Sve for &Question {
    fn supported(&self) -> bool {
        self.sve_bytes != 0
    }

    fn vector_bytes(&self) -> u32 {
        self.sve_bytes
    }
}

impl Question {
    fn any() -> impl Strategy<Value = Self> {
        // Some words must be selectors and modes, and some masks valid.
        let word =
            prop_oneof![4 => any::<u64>(), 1 => Just(0x33), 1 => Just(0x10), 1 => Just(0xab_0033)];
        let mask = (any::<u64>(), 0..64u32, 0..65u32)
            .prop_map(|(bits, shift, extra)| (bits >> shift) & !0xf000 | 1u64.unbounded_shl(extra));
        let parts = (
            any::<[bool; 2]>(),
            0..5u32,
            mask,
            0..200u64,
            any::<Option<[u64; 32]>>(),
            prop::collection::vec(word, 64),
        );
        parts.prop_map(|([narrow_task, in_nmi], quads, mask, nmi_sp_offset, xmm, words)| Self {
            narrow_task,
            sve_bytes: 16 * quads,
            in_nmi,
            mask,
            nmi_sp_offset,
            xmm,
            words,
        })
    }

    fn wide<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|i| self.words[i])
    }

    fn narrow<const N: usize>(&self) -> [u32; N] {
        self.wide().map(|word| word as u32)
    }

    /// As `stock/answer.c` reads it.
    fn encode(&self, wide: bool) -> Vec<u8> {
        let machine = [self.narrow_task.into(), self.sve_bytes.into(), self.in_nmi.into(), 0];
        let head = [
            &machine[..],
            &[self.mask, self.nmi_sp_offset, self.xmm.is_some().into()],
            &self.xmm.unwrap_or_default(),
        ];
        let mut frame = match wide {
            true => self.wide::<64>().map(u64::to_ne_bytes).concat(),
            false => self.narrow::<64>().map(u32::to_ne_bytes).concat(),
        };
        frame.resize(512, 0);
        head.concat().into_iter().flat_map(u64::to_ne_bytes).chain(frame).collect()
    }

    /// What `stock/answer.c` would say if it were our backend. `seen` is the user frame.
    fn answer<B: Backend>(
        &self,
        backend: &B,
        frame: &B::Frame,
        abi: Abi,
        seen: Option<&B::Frame>,
    ) -> Vec<(String, u64)> {
        let errno = if backend.validate(RegMask::from_bits(self.mask)) { 0 } else { 22 };
        let abi = abi.word();
        let mut words = [("size", size_of_val(frame) as u64), ("errno", errno), ("ABI", abi)]
            .map(|(name, word)| (name.to_owned(), word))
            .to_vec();
        for index in INDICES {
            let value = backend.value(frame, index);
            words.extend([
                (format!("value {index}"), value.unwrap_or(0)),
                (format!("warning {index}"), value.is_err().into()),
            ]);
        }
        words.push(("user ABI".to_owned(), seen.map_or(0, |_| abi)));
        words.extend((0..SEEN).map(|number| {
            (format!("user {number}"), seen.map_or(0, |frame| backend.general(frame, number)))
        }));
        words
    }
}

/// `ours` may first change the question. `excused` words may differ: they are on purpose.
fn check(
    arch: &str,
    option: &str,
    wide: bool,
    excused: &[String],
    ours: impl Fn(&mut Question) -> Vec<(String, u64)>,
) {
    let stock = Stock::build("answer.c", arch, &[option]).unwrap();
    let child =
        RefCell::new(stock.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let config = Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&Question::any(), |mut question| {
        let (answer, mut child) = (ours(&mut question), child.borrow_mut());
        child.stdin.as_mut().unwrap().write_all(&question.encode(wide)).unwrap();
        let mut theirs = vec![[0; 8]; answer.len()];
        child.stdout.as_mut().unwrap().read_exact(theirs.as_flattened_mut()).unwrap();
        for ((name, ours), theirs) in answer.iter().zip(theirs) {
            prop_assert!(
                *ours == u64::from_ne_bytes(theirs) || excused.contains(name),
                "{name}: ours {ours:#x}, stock {:#x}",
                u64::from_ne_bytes(theirs)
            );
        }
        Ok(())
    });
    child.into_inner().wait().unwrap();
    result.unwrap();
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn x86_64_agrees() {
    check("x86", "X86_64", true, &[], |question| {
        use x86_64::slot::{di, r11};
        // Stock serves a frame whose last six words have yet to be pushed, with an earlier entry's
        // bp. It also serves one that sp is above. Ours gives ABI 0 for both.
        let offset = question.nmi_sp_offset;
        if offset <= 8 * r11 as u64 || offset > size_of::<x86_64::Frame>() as u64 {
            question.nmi_sp_offset = 0;
        }
        // Nor does it know what a faulting IRET leaves.
        question.words[di] |= 1;

        let (frame, below_frame) =
            (x86_64::Frame(question.wide()), -(question.nmi_sp_offset as isize));
        let place = Place { code: Code::Syscall, stack: Stack::Task, below_frame };
        let seen = match question.in_nmi {
            true => nmi::bits64::is_whole(&frame, place).then(|| nmi::bits64::reported(&frame)),
            false => Some(frame.clone()),
        };
        let abi = x86_64::abi(&frame, x86_64::USER_CS);
        question.answer(&x86_64::X86_64(&*question), &frame, abi, seen.as_ref())
    });
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn i386_agrees() {
    check("x86", "X86_32", false, &[], |question| {
        let frame = i386::Frame(question.narrow());
        question.answer(&i386::I386(&*question), &frame, task_abi(32, false), Some(&frame))
    });
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn arm64_agrees() {
    check("arm64", "COMPAT", true, &[], |question| {
        let (frame, abi) = (arm64::Frame(question.wide()), task_abi(64, question.narrow_task));
        question.answer(&arm64::Arm64(&*question), &frame, abi, Some(&frame))
    });
}

/// Stock warns of k0 and k1. It also serves stale registers in a system call, so no frame is of
/// one.
fn check_mips(
    option: &str,
    wide: bool,
    cause: usize,
    ours: impl Fn(&Question, Abi) -> Vec<(String, u64)>,
) {
    let excused: Vec<_> = KERNEL_ONLY.iter().map(|number| format!("warning {number}")).collect();
    check("mips", option, wide, &excused, |question| {
        if question.words[cause] >> 2 & 0x1f == 8 {
            question.words[cause] = 0;
        }
        ours(question, task_abi(if wide { 64 } else { 32 }, question.narrow_task))
    });
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn mips64_agrees() {
    check_mips("64BIT", true, bits64::slot::cp0_cause, |question, abi| {
        let frame = bits64::Frame(question.wide());
        question.answer(&bits64::Mips, &frame, abi, Some(&frame))
    });
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn mips32_agrees() {
    check_mips("32BIT", false, bits32::slot::cp0_cause, |question, abi| {
        let frame = bits32::Frame(question.narrow());
        question.answer(&bits32::Mips, &frame, abi, Some(&frame))
    });
}
