use super::{RISCV_CODE, RV64};
use crate::abi::tests::{check, check_listing, check_stub_names, compile, instructions};
use crate::rule::Spot;
use crate::rule::{Cfa, PcKind, Place, Step};

#[test]
#[ignore = "needs the cross compiler: make test-all runs it"]
fn extended_code_reads_as_its_tables_say() {
    check(&RV64, "riscv64-linux-gnu-gcc");
}

#[test]
#[ignore = "needs the cross compiler: make test-all runs it"]
fn extended_plt_stubs_have_names() {
    check_stub_names(&RV64, "riscv64-linux-gnu-gcc");
}

/// Its table says that it never makes a frame.
#[test]
#[ignore = "needs the cross compiler: make test-all runs it"]
fn extended_lazy_binding_is_read_from_its_code() {
    let (folder, compiler) = (tempfile::tempdir().unwrap(), "riscv64-linux-gnu-gcc -static");
    let binary = compile(&RV64, compiler, folder.path());
    let all = instructions(compiler, &folder.path().join("scenes"));
    let mut spots = all.into_iter().map(|pc| Spot::new(&RV64, &binary, pc, PcKind::ReturnAddress));
    let after_call =
        spots.find(|it| it.name() == b"_dl_runtime_resolve" && it.can_be_returned_to());
    let Step::Caller(rule) = after_call.unwrap().step() else { panic!("no rule") };
    assert_eq!((rule.cfa, rule.return_address), (Cfa::Register(2, 144), Place::Saved(-72)));
}

#[test]
fn instructions_are_decoded() {
    check_listing(&RV64, &RISCV_CODE, "riscv64");
}
