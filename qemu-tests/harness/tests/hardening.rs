//! The Rust object has the protections that the kernel's config promises, and only then.

use perf_regs_guest::Choice;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::config::Flavor;
use perf_regs_kernel_build::process::{command, output};
use perf_regs_kernel_build::{Backend, Target};

fn disassembly(target: &'static Target, flavor: Option<Flavor>) -> String {
    let lab = Lab::open(Choice { flavor, ..Choice::default() }).unwrap();
    let image = lab.test_kernel(target, Backend::Rust, Extras::All).unwrap().build(&lab.cache);
    let mut objdump = command(target.native().tool("objdump"));
    objdump.args(["--disassemble", "--reloc", "--no-show-raw-insn"]);
    output(objdump.arg(image.unwrap().backend_object())).unwrap()
}

/// Hardening must bring the code that is `gained`, and leave none that is `lost`.
fn check(target: &str, gained: &[&str], lost: &[&str]) {
    let target = Target::named(target).unwrap();
    let [plain, hardened] = [None, Some(Flavor::Hardened)].map(|it| disassembly(target, it));
    for code in gained {
        assert_eq!((plain.contains(code), hardened.contains(code)), (false, true), "{code:?}");
    }
    for code in lost {
        assert_eq!((plain.contains(code), hardened.contains(code)), (true, false), "{code:?}");
    }
}

/// objtool judges the rest: indirect branches, speculation traps and room for call-depth thunks.
#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_x86_64_marks_its_entries_and_returns_through_the_thunk() {
    check("x86_64", &["endbr64", "__x86_return_thunk"], &["\tret"]);
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_arm64_signs_return_addresses_and_keeps_them_on_the_shadow_stack() {
    check("arm64", &["paciasp", "autiasp", "x30, [x18], #8", "x30, [x18, #-8]!"], &[]);
}
