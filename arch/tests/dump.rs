// SPDX-License-Identifier: GPL-2.0-only

//! Holds the one-pass dump equal to `perf_reg_value`, for random masks and every split point.

mod ring;

use perf_regs_arch::x86::{i386, x86_64, xmm};
use perf_regs_arch::{arm64, mips};
use perf_regs_core::Backend;
use perf_regs_core::dump;
use perf_regs_uapi::{Abi, RegMask};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ring::check_every_split;

fn check<B: Backend>(backend: impl Fn() -> B, frame: &B::Frame, bits: u64, abi: Abi) {
    let mask = RegMask::from_bits(bits) & (B::ARCH.general | B::ARCH.extended);
    let dump_of = |value: &dyn Fn(u32) -> u64| {
        [abi.word()].into_iter().chain(mask.iter().map(value)).collect::<Vec<_>>()
    };

    let values = dump_of(&|number| backend().value(frame, number.cast_signed()).unwrap());
    check_every_split(&values, |ring| dump::write(ring, abi, mask, backend(), frame));
    let blank = dump_of(&|number| if B::pc_numbers(abi).contains(number) { 0x7000 } else { 0 });
    check_every_split(&blank, |ring| dump::write_blank::<B>(ring, abi, mask, 0x7000));
}

struct Machine([u64; 32]);

impl xmm::Pmu for &Machine {
    fn xmm(&self) -> Option<&[u64; 32]> {
        Some(&self.0)
    }
}

impl arm64::Sve for &Machine {
    fn supported(&self) -> bool {
        true
    }

    fn vector_bytes(&self) -> u32 {
        48
    }
}

/// Each byte is full, empty or random, since the pass treats these three differently.
fn masks() -> impl Strategy<Value = u64> {
    prop::array::uniform8(prop_oneof![Just(0), Just(0xff), any::<u8>()])
        .prop_map(u64::from_le_bytes)
}

fn abis() -> impl Strategy<Value = Abi> {
    prop_oneof![Just(Abi::BITS_32), Just(Abi::BITS_64)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn on_x86(wide: [u64; x86_64::Frame::WORDS], narrow: [u32; i386::Frame::WORDS], xmm: [u64; 32], mask in masks(), abi in abis()) {
        let machine = Machine(xmm);
        check(|| x86_64::X86_64(&machine), &x86_64::Frame(wide), mask, abi);
        check(|| i386::I386(&machine), &i386::Frame(narrow), mask, abi);
    }

    #[test]
    fn on_arm64(words: [u64; arm64::Frame::WORDS], mode in prop_oneof![Just(0), Just(0x10)], mask in masks(), abi in abis()) {
        let mut words = words;
        words[arm64::slot::pstate] = mode;
        let machine = Machine([0; 32]);
        check(|| arm64::Arm64(&machine), &arm64::Frame(words), mask, abi);
    }

    #[test]
    fn on_mips(wide: [u64; mips::bits64::Frame::WORDS], narrow: [u32; mips::bits32::Frame::WORDS], cause in prop_oneof![Just(0u32), Just(8 << 2)], mask in masks(), abi in abis()) {
        let (mut wide, mut narrow) = (wide, narrow);
        (wide[mips::bits64::slot::cp0_cause], narrow[mips::bits32::slot::cp0_cause]) = (cause.into(), cause);
        check(|| mips::bits64::Mips, &mips::bits64::Frame(wide), mask, abi);
        check(|| mips::bits32::Mips, &mips::bits32::Frame(narrow), mask, abi);
    }
}

#[test]
fn no_registers_is_one_word() {
    check_every_split(&[0], dump::write_none);
}
