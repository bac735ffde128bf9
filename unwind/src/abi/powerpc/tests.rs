use super::ELFV2;
use crate::abi::tests::check;

#[test]
#[ignore = "needs the cross compiler: make test-all runs it"]
fn extended_code_reads_as_its_tables_say() {
    check(&ELFV2, "powerpc64le-linux-gnu-gcc");
}
