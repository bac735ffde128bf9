//! Holds the code reader against the compiler's own unwind tables, at instructions all over a
//! static program. A guest cannot do that: QEMU interrupts only between blocks of instructions.

use std::path::Path;
use std::process::Command;

use super::{UserAbi, aarch32, arm64, mips};
use crate::binary::{Binary, Elf, Source};
use crate::rule::{Cfa, PcKind, Place, Rule, Spot, Step};

/// How many instructions are tried, evenly spread over those that have a table.
const TRIED: usize = 1500;

fn compile(abi: &'static UserAbi, compiler: &str, folder: &Path) -> Binary {
    let program = folder.join("scenes");
    let mut words = compiler.split(' ');
    let status = Command::new(words.next().unwrap())
        .args(words)
        .args(["-O2", "-g", "-static", "-Wall", "-Wextra", "-Werror", "-o"])
        .arg(&program)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/scenes.c"))
        .status();
    assert!(status.unwrap().success());
    Binary::new(Elf::open(Source::File(program)).unwrap(), None, abi)
}

/// Two rules can differ and both be right: either of two registers may give the CFA, and between a
/// store and the next call the return address is in two places.
fn contradict(read: &Rule, table: &Rule, is_exact: bool) -> bool {
    let cfa = match (&read.cfa, &table.cfa) {
        (Cfa::Register(a, x), Cfa::Register(b, y)) => a == b && x != y,
        _ => false,
    };
    cfa || match (&read.return_address, &table.return_address) {
        (Place::Saved(x), Place::Saved(y)) => x != y,
        (x, y) => !is_exact && x != y,
    }
}

/// Where a task can be interrupted, by objdump's account: not in data, padding or a delay slot.
fn instructions(compiler: &str, program: &Path) -> Vec<u64> {
    let objdump = compiler.replace("gcc", "objdump");
    let objdump = Command::new(objdump.split(' ').next().unwrap())
        .args(["-d", "--no-show-raw-insn", "-j", ".text"])
        .arg(program)
        .output();
    let listing = String::from_utf8(objdump.unwrap().stdout).unwrap();
    let mut is_delay_slot = false;
    let address = |line: &str| {
        let (address, text) = line.split_once(":\t")?;
        let has_slot = compiler.starts_with("mips")
            && text.starts_with(['b', 'j'])
            && !text.starts_with("break");
        let skip = std::mem::replace(&mut is_delay_slot, has_slot) || text.starts_with(['.', 'n']);
        u64::from_str_radix(address.trim(), 16).ok().filter(|_| !skip)
    };
    listing.lines().filter_map(address).collect()
}

fn check(abi: &'static UserAbi, compiler: &str) {
    let folder = tempfile::tempdir().unwrap();
    let binary = compile(abi, compiler, folder.path());
    let mut addresses = instructions(compiler, &folder.path().join("scenes"));
    addresses.retain(|&pc| binary.dwarf_step(pc).is_some());
    let (mut asked, mut answered, mut wrong) = (0, 0, Vec::new());
    for &pc in addresses.iter().step_by(addresses.len().div_ceil(TRIED)) {
        let is_thumb = binary.symbols().find(pc).is_some_and(|symbol| symbol.mode_bit);
        for (is_exact, is_stripped) in [(true, false), (true, true), (false, false), (false, true)]
        {
            let kind = if is_exact { PcKind::Interrupted } else { PcKind::ReturnAddress };
            let mut spot = Spot::new(&binary, pc | u64::from(is_thumb && !is_exact), kind);
            spot.symbol = spot.symbol.filter(|_| !is_stripped);
            if (is_exact || (abi.follows_call)(&spot))
                && let Some(Step::Caller(table)) = binary.dwarf_step(spot.inside())
            {
                let read = (abi.infer)(&spot);
                asked += 1;
                answered += usize::from(read.is_some());
                if let Some(read) = read.filter(|read| contradict(read, &table, is_exact)) {
                    wrong.push(format!("{pc:#x}: {read:?} against {table:?}"));
                }
            }
        }
    }
    println!("{compiler}: {answered} of {asked} answered, {} contradicted", wrong.len());
    // The tables are not beyond doubt: those of assembly code often skip a step of the prologue.
    assert!(wrong.len() * 500 <= asked, "{wrong:#?}");
    assert!(asked > 400 && answered * 100 >= asked * 95);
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
