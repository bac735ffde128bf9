use super::{ELFV2, POWER_CODE};
use crate::abi::tests::{check, check_listing};

#[test]
#[ignore = "needs the cross compiler: make test-all runs it"]
fn extended_code_reads_as_its_tables_say() {
    check(&ELFV2, "powerpc64le-linux-gnu-gcc");
}

#[test]
fn instructions_are_decoded() {
    check_listing(&ELFV2, &POWER_CODE, "ppc64le");
}
