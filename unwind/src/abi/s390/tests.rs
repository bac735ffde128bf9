use super::{Z, Z_CODE};
use crate::abi::tests::{check, check_listing, check_stub_names};

#[test]
#[ignore = "needs the cross compiler: make test-all runs it"]
fn extended_code_reads_as_its_tables_say() {
    check(&Z, "s390x-linux-gnu-gcc");
}

#[test]
#[ignore = "needs the cross compiler: make test-all runs it"]
fn extended_plt_stubs_have_names() {
    check_stub_names(&Z, "s390x-linux-gnu-gcc");
}

#[test]
fn instructions_are_decoded() {
    check_listing(&Z, &Z_CODE, "s390x");
}
