//! The sample decoder, on records that are put together here.

use perf_regs_uapi::sample::{Layout, Sample, field};
use perf_regs_uapi::{Abi, Dump, Endian, RegMask, Truncated};
use proptest::prelude::*;

fn bytes(words: &[u64], endian: Endian) -> Vec<u8> {
    let convert = if endian == Endian::Big { u64::to_be_bytes } else { u64::to_le_bytes };
    words.iter().copied().flat_map(convert).collect()
}

fn layout(endian: Endian) -> Layout {
    let dumps = field::REGS_USER | field::STACK_USER | field::REGS_INTR;
    Layout {
        sample_type: field::IP
            | field::READ
            | field::CALLCHAIN
            | field::BRANCH_STACK
            | dumps
            | field::PHYS_ADDR,
        // A group, with an id for each member.
        read_format: 1 << 3 | 1 << 2,
        regs_user: RegMask::from_bits(1 << 46 | 1 << 2),
        regs_intr: RegMask::bit(0),
        ..Layout::new(endian)
    }
}

#[rustfmt::skip]
const RECORD: &[u64] = &[
    0x1000,
    2, 10, 11, 20, 21,
    1, 0x2000,
    1, 0x30, 0x40, 0,
    2, 0xaa, 0xbb,
    16, 7, 7, 8,
    0,
    0x5000,
];

#[test]
fn a_record_reads_the_same_in_either_byte_order() {
    for endian in [Endian::Little, Endian::Big] {
        let body = bytes(RECORD, endian);
        let sample = Sample::parse(&body, &layout(endian)).unwrap();
        assert_eq!((sample.ip, sample.phys_addr, sample.time), (Some(0x1000), Some(0x5000), None));
        assert!(sample.read.unwrap().iter().eq([10, 11, 20, 21]));
        assert!(sample.callchain.unwrap().iter().eq([0x2000]));
        assert!(
            sample
                .branches
                .unwrap()
                .iter()
                .map(|branch| (branch.from, branch.to))
                .eq([(0x30, 0x40)])
        );
        let user = sample.regs_user.unwrap();
        assert!(user.iter().eq([(2, 0xaa), (46, 0xbb)]));
        assert_eq!(
            [2, 3, 46, 64].map(|number| user.get(number)),
            [Some(0xaa), None, Some(0xbb), None]
        );
        assert_eq!(
            sample.stack_user.map(|stack| (stack.bytes.len(), stack.reserved)),
            Some((8, 16))
        );
        assert!(sample.regs_intr.unwrap().mask().is_empty() && sample.trailing.is_empty());
    }
}

#[test]
fn a_record_cut_anywhere_is_truncated() {
    let body = bytes(RECORD, Endian::Little);
    for end in 0..body.len() {
        assert_eq!(Sample::parse(&body[..end], &layout(Endian::Little)), Err(Truncated), "{end}");
    }
}

#[test]
fn flags_in_the_abi_word_do_not_hide_the_values() {
    let body = bytes(&[2 | 4, 9], Endian::Big);
    let (dump, _) = Dump::parse(&body, RegMask::bit(3), Endian::Big).unwrap();
    assert_eq!((dump.abi().width(), dump.get(3)), (Abi::BITS_64, Some(9)));
}

#[test]
fn simd_registers_do_not_shift_the_later_fields() {
    // Two vectors of two words, and three predicates of one.
    let simd = [2, 2, 3, 1, 0xa, 0xa, 0xb, 0xb, 0xc, 0xd, 0xe];
    let user = [&[2 | 4, 0xaa, 0xbb][..], &simd].concat();
    let interrupt = [&[2 | 4, 0xcc][..], &simd].concat();
    let words = [&RECORD[..12], &user, &[8, 7, 8], &interrupt, &[0x5000]].concat();
    for endian in [Endian::Little, Endian::Big] {
        let (body, layout) = (bytes(&words, endian), layout(endian));
        let sample = Sample::parse(&body, &layout).unwrap();
        assert_eq!(sample.stack_user.unwrap().bytes, bytes(&[7], endian));
        assert_eq!(sample.regs_intr.unwrap().get(0), Some(0xcc));
        assert_eq!((sample.phys_addr, sample.trailing), (Some(0x5000), &[][..]));
        assert!((0..body.len()).all(|end| Sample::parse(&body[..end], &layout).is_err()));

        let (_, rest) = Dump::parse(&body[12 * 8..], layout.regs_user, endian).unwrap();
        assert!(rest.starts_with(&bytes(&[8, 7, 8], endian)));
    }
}

proptest! {
    #[test]
    fn a_damaged_count_never_reads_outside_the_record(at in 0..RECORD.len(), word: u64, sample_type: u64) {
        let mut words = RECORD.to_vec();
        words[at] = word;
        let body = bytes(&words, Endian::Little);
        for layout in [layout(Endian::Little), Layout { sample_type, ..layout(Endian::Little) }] {
            if let Ok(sample) = Sample::parse(&body, &layout) {
                prop_assert!(body.ends_with(sample.trailing));
            }
        }
    }
}
