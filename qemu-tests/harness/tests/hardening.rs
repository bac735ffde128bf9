//! The Rust object has the protections that the kernel's config promises, and only then.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use perf_regs_guest::Choice;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::config::{Config, Flavor};
use perf_regs_kernel_build::process::{command, output};
use perf_regs_kernel_build::{Backend, Overlay, Target};

/// The Rust object's attributes and code. A `fragment` is from `qemu-tests/configs`.
fn disassembly(target: &str, flavor: Option<Flavor>, fragment: Option<&str>) -> String {
    let target = Target::named(target).unwrap();
    let configs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../configs");
    let options = fragment.map(|name| Config::read(&configs.join(name)).unwrap());
    let choice = Choice { flavor, fragment: options.unwrap_or_default(), ..Choice::default() };
    // Linux has renamed one of Android's options.
    let version = if fragment == Some("android.config") { "7.3" } else { "6.12" };
    let lab = Lab::open(choice).unwrap().with_release(version.parse().unwrap());
    let kernel = lab.test_kernel(target, Backend::Rust, Extras::All).unwrap();
    let read = |object: PathBuf| {
        let mut objdump = command(target.native().tool("objdump"));
        objdump.args(["--disassemble", "--reloc", "--no-show-raw-insn"]);
        Ok(output(command("readelf").arg("-A").arg(&object))? + &output(objdump.arg(object))?)
    };
    let ours = format!("{}/", Overlay::HOME);
    kernel.make(&lab.cache, &[&ours], |out| read(out.join(&ours).join("rust.o"))).unwrap()
}

/// Hardening must bring the code that is `gained`, and leave none that is `lost`.
fn check(target: &str, gained: &[&str], lost: &[&str]) {
    let [plain, hardened] = [None, Some(Flavor::Hardened)].map(|it| disassembly(target, it, None));
    for code in gained {
        assert_eq!((plain.contains(code), hardened.contains(code)), (false, true), "{code:?}");
    }
    for code in lost {
        assert_eq!((plain.contains(code), hardened.contains(code)), (true, false), "{code:?}");
    }
}

/// objtool judges the rest: indirect branches, speculation traps and room for call-depth thunks.
#[test]
#[ignore = "compiles in a kernel tree: make test-all runs it"]
fn extended_x86_64_marks_its_entries_and_returns_through_the_thunk() {
    check("x86_64", &["endbr64", "__x86_return_thunk"], &["\tret"]);
}

#[test]
#[ignore = "compiles in a kernel tree: make test-all runs it"]
fn extended_arm64_signs_return_addresses_and_keeps_them_on_the_shadow_stack() {
    check("arm64", &["paciasp", "autiasp", "x30, [x18], #8", "x30, [x18, #-8]!"], &[]);
}

/// How one architecture's disassembly shows what `ZERO_CALL_USED_REGS` asks for.
struct Zeroing {
    /// The register that an operand is part of, if a call may change it and it returns no value.
    scratch: fn(&str) -> Option<String>,
    /// Whether an instruction, as its words, sets its first operand to 0.
    zeroes: fn(&[&str]) -> bool,
    /// Whether it is a return. With x86's thunk, the jump's relocation stands for one.
    returns: fn(&[&str]) -> bool,
}

impl Zeroing {
    /// How many returns there are, and for each the registers that it leaves as its function did.
    fn left_over(&self, disassembly: &str) -> (usize, Vec<String>) {
        let (mut returns, mut faults) = (0, Vec::new());
        for function in disassembly.split("\n\n") {
            let code: Vec<Vec<_>> = (function.lines().filter_map(|line| line.split_once(':')))
                .map(|(_, text)| text.split(|c: char| !c.is_alphanumeric() && c != '_'))
                .map(|words| words.filter(|word| !word.is_empty()).collect())
                .collect();
            let used: BTreeSet<_> = code.concat().into_iter().filter_map(self.scratch).collect();
            for (at, _) in code.iter().enumerate().filter(|(_, it)| (self.returns)(it)) {
                // The scheduler mixes the zeroing with the last instructions after the last call.
                let is_end =
                    |it: &&Vec<&str>| (self.returns)(it) || matches!(it[..], ["bl" | "call", ..]);
                let tail = code[..at].iter().rev().take(24).take_while(|it| !is_end(it));
                let run = tail.filter(|it| (self.zeroes)(it));
                let zeroed = run.filter_map(|it| (self.scratch)(it[1])).collect();
                let name = function.lines().next().unwrap();
                faults.extend(used.difference(&zeroed).map(|it| format!("{name} {it}")));
                returns += 1;
            }
        }
        (returns, faults)
    }

    fn check(&self, target: &str, protected: &str) {
        let (returns, faults) = self.left_over(protected);
        assert!(returns > 10 && faults.is_empty(), "of {returns} returns: {faults:#?}");
        assert!(!self.left_over(&disassembly(target, None, None)).1.is_empty());
    }
}

#[test]
#[ignore = "compiles in a kernel tree: make test-all runs it"]
fn extended_x86_64_zeroes_registers_at_every_return() {
    let zeroing = Zeroing {
        scratch: |word| {
            let names = [
                ["rcx", "ecx", "cx", "cl"],
                ["rsi", "esi", "si", "sil"],
                ["rdi", "edi", "di", "dil"],
            ];
            let numbered = ["r8", "r9", "r10", "r11"].into_iter().find(|it| word.starts_with(it));
            let named = names.into_iter().find(|it| it.contains(&word)).map(|it| it[0]);
            named.or(numbered).map(str::to_owned)
        },
        zeroes: |words| matches!(words, ["xor", a, b] if a == b),
        returns: |words| words.contains(&"ret") || words.contains(&"__x86_return_thunk"),
    };
    let code = disassembly("x86_64", Some(Flavor::Hardened), Some("hardening.config"));
    zeroing.check("x86_64", &code);
}

#[test]
#[ignore = "compiles in a kernel tree: make test-all runs it"]
fn extended_arm64_has_the_protections_of_android() {
    let zeroing = Zeroing {
        scratch: |word| {
            let number: u8 = word.strip_prefix(['x', 'w'])?.parse().ok()?;
            // LLVM leaves x16 and x17, which the linker's veneers may change at any call.
            (2..16).contains(&number).then(|| format!("x{number}"))
        },
        zeroes: |words| matches!(words, ["mov", _, "0x0" | "xzr", ..]),
        returns: |words| words.first() == Some(&"ret"),
    };
    let code = disassembly("arm64", Some(Flavor::Llvm), Some("android.config"));
    zeroing.check("arm64", &code);
    // The kernel turns these into a shadow call stack's at boot, and x18 is that stack's pointer.
    let mut words = code.split(|c: char| !c.is_alphanumeric());
    assert!(code.contains("paciasp") && !words.any(|it| matches!(it, "x18" | "w18")));
    assert!(before_entry(&code).contains(".word"));
}

/// The lines before a function. With CFI they hold the hash of its type.
fn before_entry(code: &str) -> String {
    code.split("<perf_reg_value>:").next().unwrap().trim_end().lines().rev().take(3).collect()
}

#[test]
#[ignore = "compiles in kernel trees: make test-all runs it"]
fn extended_the_object_follows_the_other_fragments() {
    let (gcc, llvm) = (Some(Flavor::Hardened), Some(Flavor::Llvm));
    for (target, flavor, fragment, mark) in [
        ("riscv64", llvm, "shadow-stack.config", "ra,-8(gp)"),
        ("x86_64", llvm, "cfi.config", "<__cfi_perf_reg_value>:"),
        ("arm", gcc, "thumb2.config", "\tldr.w\t"),
    ] {
        assert!(disassembly(target, flavor, Some(fragment)).contains(mark), "{fragment}");
        assert!(!disassembly(target, None, None).contains(mark), "{fragment}");
    }
}
