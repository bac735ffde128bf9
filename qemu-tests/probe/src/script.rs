//! Lets the real `perf` do the sampling: a workload for it to record, and a check of its output.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};

use perf_regs_uapi::{Dump, Endian};

use crate::kernel::Kernel;
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::workload::{Command, Hello, Plant, Rows, Workload};

/// A guest's CPU time runs on while its host is busy elsewhere. Such a stall can eat only one
/// slice.
const SLICES: usize = 30;
const SLICE_NS: u64 = 10_000_000;
const MINIMUM_SAMPLES: usize = 10;

/// A workload has the same addresses, and so the same rows, in every run.
fn rows(workload: &Workload) -> Result<(Hello, Rows)> {
    let hello = workload.spawn()?.hello;
    Ok((hello, Rows::new(workload.abi, &hello, Plant::default())))
}

/// Replaces the probe with a workload that has its commands waiting, and exits after the last.
pub fn become_workload(workload: &Workload) -> Result<Infallible> {
    let image = rows(workload)?.1.image();
    let (input, mut commands) = io::pipe().attempt("create a pipe")?;
    let burn = (0..SLICES).map(|_| Command::Burn { nanoseconds: SLICE_NS });
    for command in [Command::Load(&image)].into_iter().chain(burn) {
        commands.write_all(&command.encode()).attempt("write to a pipe")?;
    }
    drop(commands);
    let error = process::Command::new(workload.path()?).stdin(input).stdout(Stdio::null()).exec();
    Err(error).attempt("execute a workload")
}

/// Checks the samples in the text of `perf script`, and counts those that are of the spin loop.
pub fn check(kernel: &Kernel, workload: &Workload, text: &str) -> Result<usize> {
    let (hello, rows) = rows(workload)?;
    check_text(kernel, &hello, &rows, text)
}

fn check_text(kernel: &Kernel, hello: &Hello, rows: &Rows, text: &str) -> Result<usize> {
    let (mut total, mut checked, mut seen) = (0, 0, BTreeSet::new());
    for (index, line) in text.lines().enumerate() {
        let name = format!("line {}", index + 1);
        let mut dumps = line.split("ABI:");
        // With a call chain, the ip is on a line of its own.
        let ip = dumps.next().and_then(|start| hex(start.split_whitespace().next_back()?));
        for dump in dumps {
            let unreadable = || Stop::fail("unreadable text", format_args!("{name}: ABI:{dump}"));
            let (word, values) = parse(kernel, dump).ok_or_else(unreadable)?;
            total += 1;
            let sampled_pc = values.get(&rows.abi.numbering.pc).copied();
            let Some(pc) = ip.into_iter().chain(sampled_pc).find(|&pc| hello.spin.contains(pc))
            else {
                continue;
            };
            let words = [&word].into_iter().chain(values.values());
            let bytes: Vec<_> = words.flat_map(|word| word.to_ne_bytes()).collect();
            let dump = Dump::parse(&bytes, values.into_keys().collect(), Endian::NATIVE);
            seen.insert(rows.at(pc).check(&name, &dump.map_err(|_| unreadable())?.0)?);
            checked += 1;
        }
    }
    ensure!(
        checked >= MINIMUM_SAMPLES && seen.len() > 1,
        "too few samples",
        "{checked} of {total} dumps are of the {} spin loop, with {} sets of planted values; \
         {MINIMUM_SAMPLES} and 2 are needed. Record `perf-regs-probe workload {0}` with registers",
        rows.abi.name,
        seen.len()
    );
    Ok(checked)
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// Reads `2 AX:0x1 BX:0x2` as the ABI word and the values by number.
fn parse(kernel: &Kernel, dump: &str) -> Option<(u64, BTreeMap<u32, u64>)> {
    let mut items = dump.split_whitespace();
    let word = items.next()?.parse().ok()?;
    let mut values = BTreeMap::new();
    // A 32-bit big-endian perf reads the mask's halves in the wrong order, and so names no
    // register.
    let all = kernel.numbering.general.len();
    let by_position = dump.matches("unknown:").count() == all;
    for (item, position) in items.zip(0..) {
        let (name, value) = item.split_once(':')?;
        let register = match by_position {
            true => kernel.numbering.register(position),
            false => kernel.numbering.register_named(name),
        };
        match (register, hex(value)?) {
            (Some(register), value) => values.insert(register.number, value),
            // perf has no names for MIPS's k0 and k1, which must be 0.
            (None, 0) => continue,
            (None, _) => return None,
        };
    }
    Some((word, values))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::Port;

    /// Checks twelve lines of o32 samples, of which the last ends with `last`.
    fn check_lines(last: &str) -> Result<usize> {
        let kernel = &Port::find("mips").unwrap().kernel;
        let mut hello = Hello::default();
        (hello.spin.start, hello.spin.end) = (0x400, 0x800);
        let rows = Rows::new(&kernel.abis[0], &hello, Plant::default());
        let line = |row| format!("\n  410 ABI:1    PC:0x410   $16:{:#x} ", rows.value(row, 16));
        check_text(kernel, &hello, &rows, &((0..12).map(line).collect::<String>() + last))
    }

    #[test]
    fn nameless_registers_must_be_zero() {
        assert_eq!(check_lines("unknown:0x0 unknown:0x0"), Ok(12));
        assert!(check_lines("unknown:0x5").is_err());
    }

    #[test]
    fn a_wrong_value_names_its_line_and_register() {
        let message = check_lines("$17:0x5").unwrap_err().to_string();
        assert!(message.starts_with("o32 line 13: s1 (r17): expected"), "{message}");
    }

    #[test]
    fn samples_from_elsewhere_do_not_count() {
        assert_eq!(check_lines("\n 900 ABI:1 PC:0x900 $16:0x5"), Ok(12));
    }

    #[test]
    fn a_cut_off_line_is_a_failure() {
        assert!(check_lines("$17:").is_err());
    }
}
