//! A ring for each CPU, read in the order of time.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use linux_raw_sys::errno;
use perf_regs_events::{Record, Ring, flag};

use super::{fit, refusal};
use crate::failure::Result;
use crate::sys::{self, Errno, Fd, File, RingMemory};
use crate::text;

/// What the default of `kernel.perf_event_mlock_kb` allows.
const USUAL_KIB: u32 = 512;
/// Room for two of the largest samples.
const LEAST_KIB: u32 = 128;

/// The size of each ring if the user gives none. Samples by time come evenly. Those of every
/// Nth event can come in bursts that no reader keeps up with, so they get more of the memory.
pub fn default_kib(cpus: usize, has_bursts: bool) -> u32 {
    let (share, most) = if has_bursts { (64, 64 << 10) } else { (1024, 2 << 10) };
    let memory = text::read("/proc/meminfo").unwrap_or_default();
    let memory: Option<usize> = memory.split_ascii_whitespace().nth(1).and_then(text::number);
    1 << (memory.unwrap_or(0) / share / cpus).clamp(USUAL_KIB as usize, most).ilog2()
}

/// What takes the records.
pub trait Visit {
    fn time(&self, record: &Record) -> u64;
    /// Gives false if it cannot take the record now. `is_urgent` means that a ring is filling up.
    fn take(&mut self, record: &Record, is_urgent: bool) -> bool;
}

struct Cpu {
    number: u32,
    /// The ring belongs to an event of our own, which outlives every watched task.
    owner: File,
    ring: Ring<RingMemory>,
    /// The head when this round began, and a moment later.
    heads: [u32; 2],
    /// The time of the oldest record before the later head, if there is one.
    next: Option<u64>,
}

impl Cpu {
    #[inline]
    fn oldest<'a>(&'a self, spill: &'a mut Vec<u64>) -> Result<Option<Record<'a>>> {
        // SAFETY: The head is this ring's, it is not backward, and only whole records are skipped.
        #[expect(unsafe_code)]
        let record = unsafe { self.ring.oldest(self.heads[1], spill) };
        record.map_err(|error| {
            failure!("the kernel's ring for CPU {} is damaged: {error}", self.number)
        })
    }

    /// Whether any record from before the round is left.
    fn is_behind(&self) -> bool {
        (1..=self.ring.size()).contains(&self.ring.unread(self.heads[0]))
    }
}

pub struct Rings {
    cpus: Vec<Cpu>,
    spill: Vec<u64>,
}

impl Rings {
    /// Each has `kib`, or as much of that as we may lock.
    pub fn new(cpus: &[u32], kib: u32, notes: &mut Vec<String>) -> Result<Self> {
        let (mut size, page_size) = (kib.next_power_of_two(), sys::page_size());
        loop {
            let mut attr = fit::dummy().with(flag::WATERMARK);
            attr.wakeup = (size << 10) / 4;
            let open = |&number: &u32| {
                let owner = sys::open_event(&attr, 0, number, None)?;
                let ring =
                    Ring::new(RingMemory::new(*owner, page_size, (size as usize) << 10)?, false);
                Ok(Cpu { number, owner, ring, heads: [0; 2], next: None })
            };
            match cpus.iter().map(open).collect() {
                Ok(cpus) => {
                    if size < USUAL_KIB.min(kib) {
                        notes.push(format!(
                            "each CPU's ring has only {size} KiB: `ulimit -l` allows no more"
                        ));
                    }
                    return Ok(Self { cpus, spill: Vec::new() });
                }
                Err(Errno(errno::EPERM | errno::ENOMEM)) if size > LEAST_KIB => size /= 2,
                Err(error) => return Err(refusal::of_rings(size, error)),
            }
        }
    }

    /// Each CPU, and the descriptor that is readable when a quarter of its ring has been filled.
    pub fn owners(&self) -> impl Iterator<Item = (u32, Fd)> {
        self.cpus.iter().map(|cpu| (cpu.number, *cpu.owner))
    }

    /// Gives `visitor` the records that are there, oldest first. False if it left some.
    ///
    /// The sieve must see a mapping before any sample that has its addresses, though the two may be
    /// in different rings. So the heads are read twice. Whatever came before a record from the
    /// first reading is within the second, and the round ends with the last of the first.
    pub fn round(&mut self, visitor: &mut impl Visit) -> Result<bool> {
        let Self { cpus, spill } = self;
        for reading in 0..2 {
            cpus.iter_mut().for_each(|cpu| cpu.heads[reading] = cpu.ring.head());
        }
        let is_urgent = cpus.iter().any(|cpu| cpu.ring.unread(cpu.heads[1]) >= cpu.ring.size() / 2);
        for cpu in &mut *cpus {
            cpu.next = cpu.oldest(spill)?.map(|record| visitor.time(&record));
        }
        while cpus.iter().any(Cpu::is_behind) {
            let (mut first, mut limit) = (None, u64::MAX);
            for (index, time) in
                cpus.iter().enumerate().filter_map(|(index, cpu)| Some((index, cpu.next?)))
            {
                match first {
                    Some((_, least)) if least <= time => limit = limit.min(time),
                    _ => limit = first.replace((index, time)).map_or(limit, |(_, least)| least),
                }
            }
            let Some((index, _)) = first else { break };
            let cpu = &mut cpus[index];
            // Its first record is the oldest of all. Later ones may be too new for this round.
            let mut is_first = true;
            cpu.next = loop {
                let Some(record) = cpu.oldest(spill)? else { break None };
                let time = visitor.time(&record);
                if !core::mem::take(&mut is_first) && (time > limit || !cpu.is_behind()) {
                    break Some(time);
                }
                if !visitor.take(&record, is_urgent) {
                    return Ok(false);
                }
                let words = record.words.len();
                cpu.ring.skip(words);
                cpu.ring.release();
            };
        }
        Ok(true)
    }
}
