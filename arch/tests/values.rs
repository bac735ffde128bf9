// SPDX-License-Identifier: GPL-2.0-only

//! Each backend's particulars, on frames that are made up here. `qemu-tests/oracle` holds them
//! against the stock C code as well, where the kernel's source is at hand.

use std::array;

use perf_regs_arch::arm64;
use perf_regs_arch::mips::{bits32, bits64};
use perf_regs_arch::x86::{i386, x86_64, xmm};
use perf_regs_core::{Backend, BadIndex, task_abi};
use perf_regs_uapi::{Abi, RegMask};

/// A machine with no xmm values, and with SVE if it has a vector length.
struct Machine(u32);

impl xmm::Pmu for Machine {
    fn xmm(&self) -> Option<&[u64; 32]> {
        None
    }
}

impl arm64::Sve for Machine {
    fn supported(&self) -> bool {
        self.0 != 0
    }

    fn vector_bytes(&self) -> u32 {
        self.0
    }
}

fn accepted(backend: &impl Backend) -> u64 {
    assert!(!backend.validate(RegMask::EMPTY));
    (0..64).filter(|&number| backend.validate(RegMask::bit(number))).collect::<RegMask>().bits()
}

#[test]
fn each_kernel_accepts_its_own_bits() {
    assert_eq!(accepted(&x86_64::X86_64(Machine(0))), 0xffff_ffff_00ff_0fff);
    assert_eq!(accepted(&i386::I386(Machine(0))), 0xffff_ffff_0000_ffff);
    assert_eq!(accepted(&arm64::Arm64(Machine(0))), 0x1_ffff_ffff);
    assert_eq!(accepted(&arm64::Arm64(Machine(16))), 0x4001_ffff_ffff);
    assert_eq!(accepted(&bits32::Mips), 0xffff_ffff);
}

#[test]
fn x86_numbers_are_not_in_the_frames_order() {
    let (wide, frame) =
        (x86_64::X86_64(Machine(0)), x86_64::Frame(array::from_fn(|i| i as u64 + 100)));
    let values = [0, 7, 8, 10, 12, 23, 24, 32].map(|index| wide.value(&frame, index));
    assert_eq!(values, [Ok(110), Ok(119), Ok(116), Ok(117), Ok(0), Ok(100), Err(BadIndex), Ok(0)]);

    let (narrow, frame) = (i386::I386(Machine(0)), i386::Frame([u32::MAX; _]));
    assert_eq!(
        [0, 10, 15, 16].map(|index| narrow.value(&frame, index)),
        [Ok(0xffff_ffff), Ok(0xffff), Ok(0xffff), Err(BadIndex)]
    );
}

#[test]
fn an_aarch32_frame_has_both_numberings() {
    let (backend, mut frame) =
        (arm64::Arm64(Machine(64)), arm64::Frame(array::from_fn(|i| i as u64)));
    let read =
        |frame: &_| [13, 31, 14, 30, 15, 32, 46].map(|index| backend.value(frame, index).unwrap());
    frame.0[arm64::slot::pstate] = 0;
    assert_eq!(read(&frame), [13, 31, 14, 30, 15, 32, 8]);
    frame.0[arm64::slot::pstate] = 0x6000_0030;
    assert_eq!(read(&frame), [13, 13, 14, 14, 32, 32, 8]);
    assert_eq!(arm64::Arm64(Machine(0)).value(&frame, 46), Err(BadIndex));
}

#[test]
fn mips_sign_extends_and_hides_what_is_not_the_tasks() {
    fn zeros<B: Backend>(backend: B, frame: &B::Frame) -> Vec<u32> {
        (0..32).filter(|&number| backend.general(frame, number) == 0).collect()
    }
    let (mut narrow, mut wide) = (bits32::Frame([0x8000_0001; _]), bits64::Frame([1; _]));
    assert_eq!(bits32::Mips.value(&narrow, 0), Ok(0xffff_ffff_8000_0001));
    assert_eq!(zeros(bits32::Mips, &narrow), [26, 27]);

    (narrow.0[bits32::slot::cp0_cause], wide.0[bits64::slot::cp0_cause]) = (0x8000_0020, 0x20);
    assert_eq!(zeros(bits32::Mips, &narrow), [1, 8, 9, 10, 11, 12, 13, 14, 15, 24, 26, 27]);
    assert_eq!(zeros(bits64::Mips, &wide), [1, 10, 11, 12, 13, 14, 15, 24, 26, 27]);
}

#[test]
fn only_a_64_bit_kernel_has_wide_tasks() {
    assert_eq!([true, false].map(|compat| task_abi(64, compat)), [Abi::BITS_32, Abi::BITS_64]);
    assert_eq!(task_abi(32, false), Abi::BITS_32);
}
