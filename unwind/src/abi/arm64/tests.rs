use super::{A64, AARCH64};
use crate::abi::tests::check_listing;

#[test]
fn instructions_are_decoded() {
    check_listing(&AARCH64, &A64, "aarch64");
}
