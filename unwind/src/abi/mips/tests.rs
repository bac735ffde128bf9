use super::sets::{MICROMIPS, MIPS16, MIPS32, RELEASE_6};
use super::{N64, O32};
use crate::abi::tests::check_listing;

#[test]
fn full_size_instructions_are_decoded() {
    check_listing(&N64, &MIPS32, "mips");
}

#[test]
fn release_6_instructions_are_decoded() {
    check_listing(&O32, &RELEASE_6, "mips-r6");
}

#[test]
fn mips16_instructions_are_decoded() {
    check_listing(&O32, &MIPS16, "mips16");
}

#[test]
fn micromips_instructions_are_decoded() {
    check_listing(&O32, &MICROMIPS, "micromips");
}
