//! The register tables, and masks to and from text.

use perf_regs_uapi::{Arch, ParseMaskError, RegMask, aarch32, arm64, mips, x86};
use proptest::prelude::*;

#[test]
fn served_masks_are_the_user_abi() {
    let expected = [
        (&x86::X86_64, 0xff_0fff, 0xffff_ffff_0000_0000),
        (&x86::I386, 0xffff, 0xffff_ffff_0000_0000),
        (&arm64::ARM64, 0x1_ffff_ffff, 1 << 46),
        (&aarch32::AARCH32, 0xffff, 0),
        (&mips::MIPS, 0xffff_ffff, 0),
    ];
    for (arch, general, extended) in expected {
        assert_eq!(
            (arch.general.bits(), arch.extended.bits()),
            (general, extended),
            "{}",
            arch.name
        );
    }
}

#[test]
fn no_name_or_dwarf_number_is_ambiguous() {
    for arch in Arch::ALL {
        for register in arch.registers {
            for name in register.spellings() {
                assert_eq!(
                    arch.register_named(&name.to_uppercase()),
                    Some(register),
                    "{} {name}",
                    arch.name
                );
            }
            assert!(
                register
                    .dwarf
                    .is_none_or(|dwarf| arch.register_from_dwarf(dwarf) == Some(register))
            );
        }
    }
}

#[test]
fn dwarf_numbers_follow_each_abi() {
    let dwarf = |arch: &Arch, name| arch.register_named(name).unwrap().dwarf;
    assert_eq!(["rdx", "rsp", "rip"].map(|name| dwarf(&x86::X86_64, name)), [1, 7, 16].map(Some));
    assert_eq!(["edx", "esp", "eip"].map(|name| dwarf(&x86::I386, name)), [2, 4, 8].map(Some));
    assert_eq!(["lr", "sp", "vg"].map(|name| dwarf(&arm64::ARM64, name)), [30, 31, 46].map(Some));
    assert_eq!(
        ["$28", "ra", "pc"].map(|name| dwarf(&mips::MIPS, name)),
        [Some(28), Some(31), None]
    );
}

#[test]
fn masks_parse_as_people_type_them() {
    for text in ["pc,sp", " PC , $29,\r\n", "r29 epc", "$sp,0X1", "536870913"] {
        assert_eq!(mips::MIPS.parse_mask(text), Ok(RegMask::from_bits(1 << 29 | 1)), "{text:?}");
    }
    assert_eq!(x86::X86_64.parse_mask("%xmm1"), Ok(RegMask::from_bits(3 << 34)));
}

#[test]
fn bad_text_names_the_item() {
    let parse = |text| arm64::ARM64.parse_mask(text).unwrap_err();
    assert_eq!(parse(" , "), ParseMaskError::Empty);
    assert_eq!(parse("pc,x31"), ParseMaskError::UnknownRegister("x31"));
    assert_eq!(parse("0x10000000000000000"), ParseMaskError::BadNumber("0x10000000000000000"));
}

#[test]
fn ranges_stop_at_the_end_of_a_mask() {
    assert_eq!(RegMask::range(0, 63).bits(), u64::MAX);
    assert_eq!(RegMask::range(62, 200).bits(), 3 << 62);
    assert_eq!(
        [RegMask::bit(64), RegMask::bit(u32::MAX), RegMask::range(5, 4)],
        [RegMask::EMPTY; 3]
    );
}

proptest! {
    #[test]
    fn names_read_back(bits in 1u64.., arch in prop::sample::select(Arch::ALL)) {
        let (mask, names) = (RegMask::from_bits(bits), arch.names(RegMask::from_bits(bits)).to_string());
        prop_assert_eq!(arch.parse_mask(&names), Ok(mask));
    }
}
