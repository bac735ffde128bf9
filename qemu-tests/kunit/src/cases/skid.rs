// SPDX-License-Identifier: GPL-2.0-only

//! QEMU has neither PEBS nor KVM, so their samples are crafted, and the real perf core writes them.

use perf_regs_arch::kernel::Native;
use perf_regs_core::Backend;
use perf_regs_core::skid::{Mode, Origin};
use perf_regs_uapi::sample::{Layout, Sample, context, field, misc};
use perf_regs_uapi::{Abi, Dump, Endian};

use super::{ARCH, name, served};
use crate::kernel::{Branches, DriverFrame, RING, Skid};
use crate::kunit::Test;

const VDSO: u64 = 0x7654_3000;
const USER_CODE: u64 = 0x40_1000;
const TASK: Origin = Origin::Task { abi: Abi::BITS_32, vdso: VDSO };
const USER_FRAME: DriverFrame = DriverFrame { frame: Native::BLANK_USER_FRAME, xmm: None };

/// What a case gets to look at.
struct Record<'a> {
    misc: u16,
    sample: Sample<'a>,
}

fn kernel_code() -> u64 {
    (kernel_code as fn() -> u64 as usize) as u64
}

/// Writes a PEBS sample of a kernel address, with one branch from `from`, and lets `check` see it.
fn with_record(test: &Test, from: u64, skid: Skid, check: impl FnOnce(&Record)) {
    let early = field::ADDR
        | field::CALLCHAIN
        | field::BRANCH_STACK
        | field::PHYS_ADDR
        | field::DATA_PAGE_SIZE;
    let layout = Layout {
        sample_type: early | field::IP | field::REGS_USER | field::REGS_INTR,
        regs_user: ARCH.general,
        regs_intr: served(),
        ..Layout::new(Endian::NATIVE)
    };
    let mut branches = Branches::one(from, USER_CODE);
    let ring = &mut *RING.lock();
    let record = ring.pebs_record(&layout, kernel_code(), &mut branches, skid).unwrap_or_default();
    test.equal("the driver's own branch entry", 0, branches.entry[0], from);

    let parsed = record.split_first_chunk().and_then(|(&[_, _, _, _, m0, m1, s0, s1], body)| {
        test.equal("the size in the header", 0, u16::from_ne_bytes([s0, s1]), record.len() as u64);
        Some(Record {
            misc: u16::from_ne_bytes([m0, m1]),
            sample: Sample::parse(body, &layout).ok()?,
        })
    });
    match parsed.filter(|record| record.sample.trailing.is_empty()) {
        Some(record) => check(&record),
        None => drop(test.that("the record is well formed", false)),
    }
}

impl Record<'_> {
    /// For each field that PEBS fills in early, whether it gives the kernel away.
    fn leaks(&self) -> [(&'static str, bool); 3] {
        let Sample { addr, callchain, branches, .. } = self.sample;
        [
            ("ADDR leaks", addr != Some(0)),
            (
                "the call chain leaks",
                callchain.is_some_and(|chain| chain.iter().any(|word| word == context::KERNEL)),
            ),
            (
                "a branch leaks",
                branches
                    .is_some_and(|stack| stack.iter().any(|branch| branch.from == kernel_code())),
            ),
        ]
    }

    #[track_caller]
    fn is_clean(&self, test: &Test, ip: u64, intr_abi: Abi) {
        for (what, leaks) in self.leaks() {
            test.equal(what, 0, leaks, false);
        }
        test.equal("PHYS_ADDR", 0, self.sample.phys_addr.unwrap_or(1), 0u64);
        test.equal("DATA_PAGE_SIZE", 0, self.sample.data_page_size.unwrap_or(1), 0u64);
        test.equal("misc", 0, self.misc, misc::USER);
        test.equal("IP", 0, self.sample.ip.unwrap_or(1), ip);
        test.equal("the ABI word of REGS_INTR", 0, abi(self.sample.regs_intr), intr_abi.word());
        for (number, value) in self.sample.regs_intr.iter().flat_map(Dump::iter) {
            test.equal(
                name(number),
                number,
                value,
                if Native::pc_numbers(intr_abi).contains(number) { ip } else { 0 },
            );
        }
    }
}

fn abi(dump: Option<Dump>) -> u64 {
    dump.map_or(u64::MAX, |dump| dump.abi().word())
}

/// The control: the other cases' checks do see a leak where there is one.
pub fn skid_uncleaned_shows_the_kernel(test: &Test) {
    with_record(test, kernel_code(), Skid::Ignored, |record| {
        for (what, leaks) in record.leaks() {
            test.that(what, leaks);
        }
        test.equal("misc", 0, record.misc, misc::KERNEL);
    });
}

pub fn skid_of_a_pebs_record(test: &Test) {
    with_record(test, kernel_code(), Skid::From(Mode::Vdso, TASK, Some(&USER_FRAME)), |record| {
        record.is_clean(test, VDSO, Abi::BITS_32);
        test.that(
            "REGS_USER is there",
            record.sample.regs_user.is_some_and(|dump| dump.mask() == ARCH.general),
        );
    });
}

/// `REGS_INTR` has no registers yet, so cleaning makes the record longer.
pub fn skid_of_an_ibs_record(test: &Test) {
    with_record(test, kernel_code(), Skid::WithDumps(TASK, &USER_FRAME), |record| {
        record.is_clean(test, VDSO, Abi::BITS_32);
    });
}

pub fn skid_keeps_user_branches(test: &Test) {
    with_record(test, USER_CODE, Skid::From(Mode::Vdso, TASK, Some(&USER_FRAME)), |record| {
        let first = record.sample.branches.and_then(|stack| stack.iter().next());
        let kept = if Native::SPLITS_ADDRESSES { USER_CODE } else { 0 };
        test.equal("the branch", 0, first.map_or(0, |branch| branch.from), kept);
    });
}

pub fn skid_in_zero_mode(test: &Test) {
    with_record(test, kernel_code(), Skid::From(Mode::Zero, TASK, Some(&USER_FRAME)), |record| {
        record.is_clean(test, 0, Abi::NONE);
    });
}

/// The core asks KVM for `IP` and `misc`. Without KVM it reads them from the blank user frame, so
/// the test is that we leave both to it.
pub fn skid_in_a_kvm_guest(test: &Test) {
    let mut frame = USER_FRAME;
    for word in &mut frame.frame.0 {
        *word |= 0x1000;
    }
    let ip = frame.value(ARCH.pc as i32);
    with_record(
        test,
        kernel_code(),
        Skid::From(Mode::Vdso, Origin::Guest { abi: Abi::BITS_64 }, Some(&frame)),
        |record| {
            test.equal("IP", 0, record.sample.ip.unwrap_or(0), ip);
            test.equal(
                "the ABI word of REGS_INTR",
                0,
                abi(record.sample.regs_intr),
                Abi::BITS_64.word(),
            );
            for (number, value) in record.sample.regs_intr.iter().flat_map(Dump::iter) {
                test.equal(name(number), number, value, 0u64);
            }
        },
    );
}

pub fn skid_in_a_kernel_thread(test: &Test) {
    with_record(test, kernel_code(), Skid::Here, |record| {
        record.is_clean(test, 0, Abi::NONE);
        test.equal("the ABI word of REGS_USER", 0, abi(record.sample.regs_user), 0u64);
    });
}
