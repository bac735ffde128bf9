//! Holds the code reader against the compiler's own unwind tables, at instructions all over a
//! static program. A guest cannot do that: QEMU interrupts only between blocks of instructions.

mod listing;

use std::path::Path;
use std::process::Command;

pub use self::listing::check_listing;
use super::{aarch32, arm64, mips, x86};
use crate::binary::Binary;
use crate::binary::elf::{Elf, Source};
use crate::rule::Spot;
use crate::rule::UnwindAbi;
use crate::rule::{Cfa, Code, PcKind, Place, Rule, Step};

/// How many instructions are tried, evenly spread over those that have a table.
const TRIED: usize = 1500;

pub fn compile(abi: &'static UnwindAbi, compiler: &str, folder: &Path) -> Code {
    let program = folder.join("scenes");
    let mut words = compiler.split_whitespace();
    let done = Command::new(words.next().unwrap())
        .args(words)
        .args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-o"])
        .arg(&program)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/scenes.c"))
        .output()
        .unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    Code::new(Binary::new(Elf::open(Source::File(program)).unwrap(), None, abi))
}

/// Two rules can differ and both be right: either of two registers may give the CFA, and between a
/// store and the next call the return address is in two places.
fn contradict(read: &Rule, table: &Rule, is_interrupted: bool) -> bool {
    let cfa = match (&read.cfa, &table.cfa) {
        (Cfa::Register(a, x), Cfa::Register(b, y)) => a == b && x != y,
        _ => false,
    };
    cfa || match (&read.return_address, &table.return_address) {
        (Place::Saved(x), Place::Saved(y)) => x != y,
        (x, y) => !is_interrupted && x != y,
    }
}

fn objdump(compiler: &str, options: &[String], program: &Path) -> String {
    let tool = compiler.split(' ').next().unwrap().replace("gcc", "objdump");
    let output =
        Command::new(tool).args(["-d", "--no-show-raw-insn"]).args(options).arg(program).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

/// Whether an instruction of objdump's is data or padding. x86 and PowerPC also pad with moves that
/// do nothing.
fn is_padding(text: &str) -> bool {
    text.starts_with(['.', 'n'])
        || ["nop", "int3", "%eiz", "0x0(%esi),%esi", "%ax,%ax", "%al,(%eax)", "ori     r2,r2,0"]
            .iter()
            .any(|part| text.contains(part))
}

/// Where a task can be interrupted, by objdump's account: not in data, padding or a delay slot.
pub fn instructions(compiler: &str, program: &Path) -> Vec<u64> {
    listed(compiler, program).into_iter().map(|(address, _)| address).collect()
}

/// With each, whether x86's `call` comes before it. Other bytes there may look like one.
fn listed(compiler: &str, program: &Path) -> Vec<(u64, bool)> {
    let listing = objdump(compiler, &["--section=.text".into()], program);
    let (mut is_delay_slot, mut was_call) = (false, false);
    let address = |line: &str| {
        let (address, text) = line.split_once(":\t")?;
        let has_slot = compiler.starts_with("mips")
            && text.starts_with(['b', 'j'])
            && !text.starts_with("break");
        let skip = std::mem::replace(&mut is_delay_slot, has_slot) || is_padding(text);
        let follows_call = std::mem::replace(&mut was_call, text.contains("call "));
        Some((u64::from_str_radix(address.trim(), 16).ok().filter(|_| !skip)?, follows_call))
    };
    listing.lines().filter_map(address).collect()
}

/// The tables of these hand-written x86 functions miss pushes, or count the dynamic linker's.
/// On RISC-V those of two more are blank. On arm64, PowerPC and MIPS some miss a move of sp.
fn has_wrong_table(abi: &'static UnwindAbi, binary: &Code, pc: u64) -> bool {
    let spot = Spot::new(abi, binary, pc, PcKind::Interrupted);
    let name = String::from_utf8_lossy(spot.name());
    let parts = ["__mpn_", "_dl_runtime_", "_ia32", "_sse"];
    let has_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    (abi.link.is_none() && has_any(&parts))
        || (matches!(abi.name, "aarch64" | "elfv2") && has_any(&["_dl_runtime_"]))
        || (abi.registers.name == "mips" && has_any(&["__syscall_error"]))
        || (abi.name == "rv64" && has_any(&["_dl_runtime_", "setcontext"]))
}

pub fn check(abi: &'static UnwindAbi, compiler: &str) {
    let folder = tempfile::tempdir().unwrap();
    let binary = compile(abi, &format!("{compiler} -static"), folder.path());
    let mut addresses = listed(compiler, &folder.path().join("scenes"));
    addresses
        .retain(|&(pc, _)| binary.dwarf_step(pc).is_some() && !has_wrong_table(abi, &binary, pc));
    let (mut asked, mut answered, mut wrong) = (0, 0, Vec::new());
    for &(pc, follows_x86_call) in addresses.iter().step_by(addresses.len().div_ceil(TRIED)) {
        let is_thumb = binary.symbol_at(pc).is_some_and(|symbol| symbol.mode_bit);
        for (is_interrupted, is_stripped) in
            [(true, false), (true, true), (false, false), (false, true)]
        {
            let kind = if is_interrupted { PcKind::Interrupted } else { PcKind::ReturnAddress };
            let mut spot =
                Spot::new(abi, &binary, pc | u64::from(is_thumb && !is_interrupted), kind);
            spot.symbol = spot.symbol.filter(|_| !is_stripped);
            if (is_interrupted || (spot.follows_call() && (abi.link.is_some() || follows_x86_call)))
                && let Some(Step::Caller(table)) = binary.dwarf_step(spot.inside())
            {
                let read = (abi.infer)(&spot);
                asked += 1;
                answered += usize::from(read.is_some());
                if let Some(read) = read.filter(|read| contradict(read, &table, is_interrupted)) {
                    let name = String::from_utf8_lossy(
                        binary.symbol_at(pc).map_or(&[], |it| binary.symbol_name(&it)),
                    );
                    wrong.push(format!("{name} at {pc:#x}, {kind:?}: {read:?} against {table:?}"));
                }
            }
        }
    }
    println!("{compiler}: {answered} of {asked} answered, {} contradicted", wrong.len());
    assert!(wrong.is_empty(), "{wrong:#?}");
    // On i386 the reader gives up after a call that may have changed sp.
    let percent = if abi.name == "i386" { 80 } else { 95 };
    assert!(asked > 400 && answered * 100 >= asked * percent);
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn arm64_code_reads_as_its_tables_say() {
    check(&arm64::AARCH64, "aarch64-linux-gnu-gcc");
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn arm64_arm_code_reads_as_its_tables_say() {
    check(&aarch32::AARCH32, "arm-linux-gnueabihf-gcc -marm");
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn arm64_thumb_code_reads_as_its_tables_say() {
    check(&aarch32::AARCH32, "arm-linux-gnueabihf-gcc -mthumb");
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn mips64el_code_reads_as_its_tables_say() {
    check(&mips::N64, "mips64el-linux-gnuabi64-gcc");
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn mips_code_reads_as_its_tables_say() {
    check(&mips::O32, "mips-linux-gnu-gcc");
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn x86_64_code_reads_as_its_tables_say() {
    check(&x86::X86_64, "x86_64-linux-gnu-gcc");
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn i386_code_reads_as_its_tables_say() {
    check(&x86::I386, "i686-linux-gnu-gcc");
}

/// A dynamically linked program, and objdump's listing of its PLT stubs.
fn stubs(abi: &'static UnwindAbi, compiler: &str, folder: &Path) -> (Code, String) {
    let binary = compile(abi, compiler, folder);
    let sections = [".plt", ".plt.sec", ".plt.got"].map(|name| format!("--section={name}"));
    (binary, objdump(compiler, &sections, &folder.join("scenes")))
}

/// A tail call from Thumb code gives its stub four more bytes at the start.
#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn arm64_stubs_for_thumb_callers_have_names() {
    let (folder, compiler) = (tempfile::tempdir().unwrap(), "arm-linux-gnueabihf-gcc -mthumb");
    let source = folder.path().join("tail.c");
    std::fs::write(&source, "#include <unistd.h>\nint tail(void) { return getppid(); }\n").unwrap();
    let compiler = format!("{compiler} {}", source.display());
    assert!(stubs(&aarch32::AARCH32, &compiler, folder.path()).1.contains("bx\tpc"));
    check_stub_names(&aarch32::AARCH32, &compiler);
}

/// Every stub has the name that objdump gives it, or mold's own symbol for it.
pub fn check_stub_names(abi: &'static UnwindAbi, compiler: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (binary, listing) = stubs(abi, compiler, folder.path());
    // objdump misreads mold's i386 stubs.
    let is_misread = compiler.contains("mold") && abi.name == "i386";
    let suffixes = &["@plt", "$plt", "$pltgot"][usize::from(is_misread)..];
    let mut checked = 0;
    for line in listing.lines().filter_map(|line| line.strip_suffix(">:")) {
        let (address, label) = line.split_once(" <").unwrap();
        let Some(name) = suffixes.iter().find_map(|suffix| label.strip_suffix(suffix)) else {
            continue;
        };
        let start = u64::from_str_radix(address, 16).unwrap();
        for pc in [start, start + 4] {
            let spot = Spot::new(abi, &binary, pc, PcKind::Interrupted);
            assert_eq!(String::from_utf8_lossy(spot.name()), format!("{name}@plt"), "{compiler}");
        }
        checked += 1;
    }
    assert!(checked >= 8, "{compiler}: {listing}");
}

/// At each instruction of an x86 PLT, the return address is under what has been pushed so far.
fn check_stub_rules(abi: &'static UnwindAbi, compiler: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (binary, listing) = stubs(abi, compiler, folder.path());
    // A stub pushes one word for the code at the start, except with mold.
    let (mut pushed, mut checked) = (i64::from(!compiler.contains("mold")), 0);
    for (address, text) in listing.lines().filter_map(|line| line.split_once(":\t")) {
        if is_padding(text) {
            continue;
        }
        let address = u64::from_str_radix(address.trim(), 16).unwrap();
        let rule = (abi.infer)(&Spot::new(abi, &binary, address, PcKind::Interrupted));
        let cfa = Cfa::Register(abi.registers.sp, (pushed + 1) * i64::from(abi.address_size));
        assert_eq!(rule.map(|rule| rule.cfa), Some(cfa), "{compiler}: {address:x}: {text}");
        pushed = if text.contains("jmp") { 0 } else { pushed + i64::from(text.contains("push")) };
        checked += 1;
    }
    assert!(checked >= 20, "{compiler}: {listing}");
}

fn check_x86_stubs(linker: &str) {
    for (abi, gcc) in [(&x86::X86_64, "x86_64-linux-gnu-gcc"), (&x86::I386, "i686-linux-gnu-gcc")] {
        for flags in ["-pie", "-no-pie -fno-pie", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt"] {
            // Only GNU ld has that last option.
            let flags =
                if linker.is_empty() { flags } else { &flags.replace("ibtplt", "force-ibt") };
            let compiler = format!("{gcc} {flags} {linker}");
            check_stub_names(abi, &compiler);
            check_stub_rules(abi, &compiler);
        }
    }
}

#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn plt_stubs_have_names_and_rules() {
    check_x86_stubs("");
    check_stub_names(&arm64::AARCH64, "aarch64-linux-gnu-gcc");
    check_stub_names(&aarch32::AARCH32, "arm-linux-gnueabihf-gcc");
    check_stub_names(&mips::O32, "mips-linux-gnu-gcc -no-pie -fno-pie -mplt -mno-shared");
}

#[test]
#[ignore = "needs lld and mold: make test-all runs it"]
fn extended_plt_stubs_of_other_linkers_have_names_and_rules() {
    for linker in ["lld", "mold"] {
        // A cross compiler looks for its linker only under its own prefix, and in `-B`.
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(
            format!("/usr/bin/ld.{linker}"),
            folder.path().join(format!("ld.{linker}")),
        )
        .unwrap();
        let flags = format!("-B{} -fuse-ld={linker}", folder.path().display());
        check_x86_stubs(&flags);
        check_stub_names(&arm64::AARCH64, &format!("aarch64-linux-gnu-gcc {flags}"));
    }
}

/// glibc's `memcpy` is hand-written Arm code among Thumb functions, and has no symbol in the shared
/// library. It is a leaf, so its caller is in lr wherever there is an answer at all.
#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn arm64_arm_string_functions_keep_their_caller_in_lr() {
    let (folder, compiler) = (tempfile::tempdir().unwrap(), "arm-linux-gnueabihf-gcc -static");
    let abi = &aarch32::AARCH32;
    let binary = compile(abi, compiler, folder.path());
    let (mut asked, mut answered) = (0, 0);
    for pc in instructions(compiler, &folder.path().join("scenes")) {
        let mut spot = Spot::new(abi, &binary, pc, PcKind::Interrupted);
        if matches!(spot.name(), b"__memcpy_neon" | b"__memcpy_vfp" | b"memset") {
            let with_symbol = (abi.infer)(&spot);
            spot.symbol = None;
            asked += 1;
            if let Some(rule) = (abi.infer)(&spot) {
                answered += 1;
                assert_eq!(rule.return_address, Place::Register(14), "{pc:#x}");
                assert_eq!(Some(rule.cfa), with_symbol.map(|rule| rule.cfa), "{pc:#x}");
            }
        }
    }
    assert!(asked > 600 && answered * 100 >= asked * 95, "{answered} of {asked}");
}

/// A PLT has pushed 16 bytes before it, which its table leaves out.
#[test]
#[ignore = "needs the cross compilers: make test runs it"]
fn arm64_lazy_binding_restores_the_callers_sp() {
    let (folder, compiler) = (tempfile::tempdir().unwrap(), "aarch64-linux-gnu-gcc -static");
    let abi = &arm64::AARCH64;
    let binary = compile(abi, compiler, folder.path());
    let spot = |pc| Spot::new(abi, &binary, pc, PcKind::Interrupted);
    let all = instructions(compiler, &folder.path().join("scenes"));
    let inside = all.into_iter().find(|&pc| spot(pc).name() == b"_dl_runtime_resolve").unwrap();
    for pc in spot(inside).function().unwrap().step_by(4) {
        let Step::Caller(rule) = spot(pc).step() else { panic!("no rule at {pc:#x}") };
        let callers_sp = (abi.registers.sp, Place::Offset(16));
        assert!(rule.saves.contains(&callers_sp), "{pc:#x}: {rule:?}");
    }
}
