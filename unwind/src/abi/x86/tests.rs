use super::{CODE_32, CODE_64, I386, X86_64};
use crate::abi::tests::check_listing;

#[test]
fn wide_instructions_are_decoded() {
    check_listing(&X86_64, &CODE_64, "x86-64");
}

#[test]
fn narrow_instructions_are_decoded() {
    check_listing(&I386, &CODE_32, "i386");
}
