use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::Command;

use perf_regs_uapi::riscv::{self, Reg};
use perf_regs_uapi::sample::field;
use perf_regs_uapi::{Abi, RegMask};

use super::Port;
use crate::case::{Case, Context, Observed};
use crate::cases::{Budget, vectors};
use crate::kernel::{Convention, Kernel, Length, Source, UserAbi, VectorSet};
use crate::machine::cpu_has;
use crate::outcome::{Attempt, Result, Stop, ensure};
use crate::perf::{Target, pmu};
use crate::sys;

pub const RISCV64: Port = Port {
    kernel: Kernel {
        machines: &["riscv64"],
        numbering: &riscv::RISCV64,
        abis: &[UserAbi { vectors: vector_sets, ..UserAbi::new(&riscv::RV64_ABI, PLANTED, CALL) }],
        private: RegMask::EMPTY,
        extended: |_| None,
        // Nothing lies above its image, which starts 2 GiB from the end.
        addresses: &[0xff00_0000_0000_0000..=0xffff_ffff_bfff_ffff],
        thread_word: Abi::BITS_64,
        forgets_vdso: false,
        switches_blind: false,
        bpf_pc: 0,
    },
    cases: &[&[Case::once("rv32_abi_word", rv32_abi_word).difference("rv32-abi")], vectors::CASES],
};

fn vector_sets() -> Vec<VectorSet> {
    let all = VectorSet { number: 0, vectors: 32, predicates: 0, length: Length::Longest };
    Vec::from_iter(cpu_has("zve32x").then_some(all))
}

const PLANTED: RegMask = RegMask::range(Reg::Ra.number(), Reg::T6.number()).without(Reg::Sp.mask());

const CALL: Convention = Convention {
    number: Reg::A7.number(),
    arguments: [Reg::A0.number(), Reg::A1.number(), Reg::A2.number()],
    result: Reg::A0.number(),
    changes: &[(Reg::A0.number(), Source::ValueSince(-libc::ENOSYS as u64, [6, 11]))],
    unsaved: RegMask::EMPTY,
    callee_saved: RegMask::EMPTY,
};

const RV32_BASE: u32 = 0x1_0000;
/// Its one instruction follows the ELF header and a program header.
const RV32_ENTRY: u32 = RV32_BASE + 52 + 32;

/// An rv32 program that jumps to itself. The workload will not do, since rv32 lacks the system
/// calls with a 32-bit time, and Debian has no C library for it.
fn rv32_program() -> Vec<u8> {
    const JUMP_TO_ITSELF: u32 = 0x6f;
    let halves = |low: u32, high: u32| high << 16 | low;
    let size = RV32_ENTRY + 4 - RV32_BASE;
    // 32 bits and little-endian; ET_EXEC and EM_RISCV; one program header.
    let identity = [u32::from_le_bytes(*b"\x7fELF"), 0x01_0101, 0, 0];
    let header = [halves(2, 243), 1, RV32_ENTRY, 52, 0, 0, halves(52, 32), 1, 0];
    // PT_LOAD of the whole file, readable and executable.
    let segment = [1, 0, RV32_BASE, RV32_BASE, size, size, 5, 0x1000];
    let words = [&identity[..], &header, &segment, &[JUMP_TO_ITSELF]].concat();
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn rv32_abi_word(cx: &mut Context) -> Observed {
    let mut file = sys::memory_file().attempt("create a file in memory")?;
    file.write_all(&rv32_program()).attempt("write a program")?;
    let mut child = Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()))
        .spawn()
        .map_err(|error| Stop::skip(format_args!("cannot execute rv32 code: {error}")))?;
    let checked = check_rv32(cx, child.id());
    child.kill().and_then(|()| child.wait()).attempt("end a task")?;
    checked.map(|()| "ABI 1".into())
}

fn check_rv32(cx: &Context, pid: u32) -> Result {
    const WANTED: usize = 8;
    let attr = pmu::cpu_clock().fields(field::IP).dumps(cx.mask());
    let mut sampler = Target::task(pid).sample(&attr)?;
    let (mut budget, mut found) = (Budget::new(), 0);
    while found < WANTED {
        std::thread::sleep(std::time::Duration::from_millis(5));
        let samples = sampler.drain(|taken| {
            for (name, dump) in taken.dumps().filter(|_| taken.ip() == RV32_ENTRY.into()) {
                let (word, pc) = (dump.abi().word(), dump.get(Reg::Pc.number()));
                ensure!(
                    word == 1,
                    "wrong ABI word",
                    "rv32 {name}: ABI word: expected 1, actual {word}"
                );
                ensure!(
                    pc == Some(taken.ip()),
                    "wrong register values",
                    "rv32 {name}: pc is {pc:x?}"
                );
                found += 1;
            }
            Ok(())
        })?;
        budget.spend(samples, found, WANTED)?;
    }
    Ok(())
}
