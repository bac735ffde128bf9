// SPDX-License-Identifier: GPL-2.0-only

//! Real time, since instructions are not cycles: our x86-64 dump beside the stock function in a
//! loop.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use perf_regs_arch::x86::x86_64::{Frame, X86_64};
use perf_regs_arch::x86::xmm::Pmu;
use perf_regs_core::dump::{self, Ring};
use perf_regs_kernel_build::process::output;
use perf_regs_oracle::Stock;
use perf_regs_uapi::{Abi, RegMask, x86};

// As in `stock/time.c`.
const RING_WORDS: usize = 512;
const DUMPS: u32 = 200_000;
const RUNS: u32 = 25;

/// A ring of one page.
struct Page<'a> {
    all: &'a [Cell<u64>],
    rest: &'a [Cell<u64>],
}

impl Ring for Page<'_> {
    fn page(&self) -> &[Cell<u64>] {
        self.rest
    }

    fn leave(&mut self, words: usize) {
        self.rest = if words == 0 { self.all } else { &self.all[RING_WORDS - words..] };
    }

    fn advance(&mut self, words: usize) {
        self.rest = self.rest.get(words..).unwrap_or(self.rest);
    }
}

struct NoXmm;

impl Pmu for NoXmm {
    fn xmm(&self) -> Option<&[u64; 32]> {
        None
    }
}

fn nanoseconds(mask: RegMask) -> f64 {
    let (words, frame) = (vec![Cell::new(0); RING_WORDS], Frame::ZERO);
    let mut ring = Page { all: &words, rest: &words };
    let run = |_| {
        let start = Instant::now();
        for _ in 0..DUMPS {
            dump::write(
                black_box(&mut ring),
                Abi::BITS_64,
                black_box(mask),
                X86_64(NoXmm),
                black_box(&frame),
            );
        }
        start.elapsed()
    };
    (0..RUNS).map(run).min().unwrap_or_default().as_secs_f64() * 1e9 / f64::from(DUMPS)
}

fn main() -> Result<()> {
    let stock = Stock::build("time.c", "x86", &["X86_64"])?;
    let all = x86::X86_64.general;
    let three = x86::Reg::Ip.mask() | x86::Reg::Sp.mask() | x86::Reg::Bp.mask();
    println!("{:14}{:>10}{:>10}{:>7}", "mask", "stock ns", "Rust ns", "ratio");
    for (name, mask) in [
        ("one-register", x86::Reg::Ip.mask()),
        ("pc-sp-fp", three),
        ("alternate", all.iter().step_by(2).collect()),
        ("dwarf-mask", all),
    ] {
        let theirs: f64 = output(stock.command().arg(mask.to_string()))?.trim().parse()?;
        let ours = nanoseconds(mask);
        println!("{name:14}{theirs:10.1}{ours:10.1}{:7.1}", theirs / ours);
    }
    Ok(())
}
