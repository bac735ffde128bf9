use super::AARCH32;
use super::mode::{ARM, THUMB};
use crate::abi::tests::check_listing;

#[test]
fn arm_instructions_are_decoded() {
    check_listing(&AARCH32, &ARM, "arm");
}

#[test]
fn thumb_instructions_are_decoded() {
    check_listing(&AARCH32, &THUMB, "thumb");
}
