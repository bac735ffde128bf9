// SPDX-License-Identifier: GPL-2.0-only

use perf_regs_uapi::{Abi, RegMask};

use super::{crafted, name, served};
use crate::kernel::{DriverFrame, RECORD_WORDS, RING, UNTOUCHED};
use crate::kunit::Test;

pub fn dump_at_every_offset(test: &Test) {
    at_every_offset(test, Abi::BITS_64, served(), &crafted());
}

pub fn sparse_dump_at_every_offset(test: &Test) {
    for bits in
        [0x5555_5555_5555_5555, 0x8000_4001_8000_0001, 0xff00_ff00_ff00_ff00, 0x0ff0_0ff0_0ff0_0ff0]
    {
        at_every_offset(test, Abi::BITS_32, served() & RegMask::from_bits(bits), &crafted());
    }
}

pub fn dump_without_registers(test: &Test) {
    at_every_offset(test, Abi::NONE, served(), &crafted());
}

/// Wherever the ring wraps, the dump equals `perf_reg_value`, and nothing beside it is touched.
pub fn at_every_offset(test: &Test, abi: Abi, mask: RegMask, frame: &DriverFrame) {
    let ring = &mut *RING.lock();
    let numbers = if abi.is_none() { RegMask::EMPTY } else { mask };
    for room in 1..=numbers.len() + 3 {
        let written = ring.dump(room, abi, mask, frame);
        let (tail, beyond) = ring.tail.split_at_checked(room).unwrap_or_default();
        let mut words = tail.iter().chain(ring.first_page.iter().take(RECORD_WORDS)).copied();

        let right = test.equal(
            "words written, by room",
            room as u32,
            written as u64,
            1 + numbers.len() as u64,
        ) && test.equal(
            "the ABI word, by room",
            room as u32,
            words.next().unwrap_or(UNTOUCHED),
            abi.word(),
        ) && numbers
            .iter()
            .zip(&mut words)
            .all(|(n, word)| test.equal(name(n), n, word, frame.value(n as i32)))
            && test.that(
                "nothing else is written",
                words.chain(beyond.iter().copied()).all(|word| word == UNTOUCHED),
            );
        if !right {
            return;
        }
    }
}
