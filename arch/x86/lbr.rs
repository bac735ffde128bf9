// SPDX-License-Identifier: GPL-2.0-only

//! Intel's last-branch record, as MSRs: the older ring, and architectural LBR.

use perf_regs_core::lbr::{Entry, Hardware, Ring, Stack};

/// The MSRs whose numbers are the same on every CPU that has them.
pub mod msr {
    /// The older ring's filter.
    pub const LBR_SELECT: u32 = 0x1c8;
    /// Its bit 0 turns the older ring on.
    pub const DEBUGCTL: u32 = 0x1d9;
    /// Writing it empties architectural LBR.
    pub const ARCH_LBR_DEPTH: u32 = 0x14cf;
}

const DEBUGCTL_LBR: u64 = 1 << 0;
/// In a source address, the two flags of TSX, and the two bits of sign extension below them.
const TSX_FLAGS: u64 = 0b11 << 61;
const SIGN: u64 = 0b11 << 59;

/// The instructions that reach the ring.
pub trait Machine {
    /// `RDMSR`.
    fn read(&mut self, msr: u32) -> u64;
    /// `WRMSR`.
    fn write(&mut self, msr: u32, value: u64);
    /// `WRMSR`, which may fault. Returns whether it did not.
    fn try_write(&mut self, msr: u32, value: u64) -> bool;
    /// `XSAVES`, to an area that belongs to the task at hand.
    fn xsaves(&mut self);
    /// `XRSTORS`, from that area.
    fn xrstors(&mut self);
}

/// How a CPU's entries are ordered and moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The older ring, which turns under a top-of-stack.
    Turning {
        /// The top-of-stack's MSR.
        top: u32,
        /// See [`top_is_writable`].
        top_writable: bool,
        /// The sources have room for TSX flags but TSX is off. The CPU then records those bits as
        /// 0, yet faults on a write unless they extend the sign.
        sign_quirk: bool,
        /// A KVM guest has the ring, so `LBR_SELECT` is part of the task's state. The driver writes
        /// it for every other event each time the ring resumes.
        guest_select: bool,
    },
    /// Architectural LBR, whose newest entry is always the first.
    Architectural {
        /// `XSAVES` can copy it.
        xsaves: bool,
        /// A deep sleep state may empty it.
        lost_in_sleep: bool,
    },
}

/// What a CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Which of the two designs it is.
    pub kind: Kind,
    /// How many entries there are.
    pub depth: usize,
    /// The first of the sources' MSRs.
    pub from: u32,
    /// The first of the targets'. The oldest format packs both addresses into the source's.
    pub to: Option<u32>,
    /// The first of the info words'.
    pub info: Option<u32>,
}

/// One CPU's last-branch record.
pub struct Lbr<M> {
    /// The way to it.
    pub machine: M,
    /// What it has.
    pub layout: Layout,
}

/// Tries to move the older ring's top-of-stack, whose MSR is `top`. Leaves the ring off.
pub fn top_is_writable(machine: &mut impl Machine, top: u32) -> bool {
    // Firmware may have left it recording, and then our own branches would move it.
    let control = machine.read(msr::DEBUGCTL);
    if control & DEBUGCTL_LBR != 0 {
        machine.write(msr::DEBUGCTL, control & !DEBUGCTL_LBR);
    }
    let before = machine.read(top);
    let moved = machine.try_write(top, before ^ 1) && machine.read(top) == before ^ 1;
    if moved {
        machine.write(top, before);
    }
    moved
}

impl<M: Machine> Lbr<M> {
    fn has_sign_quirk(&self) -> bool {
        matches!(self.layout.kind, Kind::Turning { sign_quirk: true, .. })
    }

    fn has_guest_select(&self) -> bool {
        matches!(self.layout.kind, Kind::Turning { guest_select: true, .. })
    }

    fn source(&mut self, slot: usize) -> u64 {
        let from = self.machine.read(self.layout.from + slot as u32);
        if self.has_sign_quirk() { from & !TSX_FLAGS } else { from }
    }

    fn read_slot(&mut self, slot: usize) -> Option<Entry> {
        let (from, Layout { to, info, .. }) = (self.source(slot), self.layout);
        let mut read = |first: Option<u32>| first.map_or(0, |n| self.machine.read(n + slot as u32));
        (from != 0).then(|| Entry { from, to: read(to), info: read(info) })
    }

    fn write_slot(&mut self, slot: usize, entry: &Entry) {
        let sign = if self.has_sign_quirk() { (entry.from & SIGN) << 2 } else { 0 };
        self.machine.write(self.layout.from + slot as u32, entry.from | sign);
        for (first, value) in [(self.layout.to, entry.to), (self.layout.info, entry.info)] {
            if let Some(first) = first {
                self.machine.write(first + slot as u32, value);
            }
        }
    }
}

impl<M: Machine> Hardware for Lbr<M> {
    fn save(&mut self, stack: &mut Stack) {
        match self.layout.kind {
            Kind::Turning { top, top_writable, .. } => {
                stack.save(&mut Turning { lbr: self, top, top_writable });
            }
            Kind::Architectural { xsaves: true, .. } => self.machine.xsaves(),
            Kind::Architectural { .. } => stack.fill(self.layout.depth, |age| self.read_slot(age)),
        }
        if self.has_guest_select() {
            stack.select = self.machine.read(msr::LBR_SELECT);
        }
    }

    fn restore(&mut self, stack: &Stack) {
        match self.layout.kind {
            Kind::Turning { top, top_writable, .. } => {
                stack.restore(&mut Turning { lbr: self, top, top_writable });
            }
            Kind::Architectural { xsaves: true, .. } => self.machine.xrstors(),
            Kind::Architectural { .. } => {
                if stack.entries().len() < self.layout.depth {
                    self.flush();
                }
                for (age, entry) in stack.entries().iter().enumerate() {
                    self.write_slot(age, entry);
                }
            }
        }
        if self.has_guest_select() {
            self.machine.write(msr::LBR_SELECT, stack.select);
        }
    }

    fn flush(&mut self) {
        let Layout { kind, depth, .. } = self.layout;
        match kind {
            Kind::Turning { .. } => {
                (0..depth).for_each(|slot| self.write_slot(slot, &Entry::default()));
            }
            Kind::Architectural { .. } => self.machine.write(msr::ARCH_LBR_DEPTH, depth as u64),
        }
        if self.has_guest_select() {
            self.machine.write(msr::LBR_SELECT, 0);
        }
    }

    fn wiped(&mut self, stack: &Stack) -> bool {
        match self.layout.kind {
            Kind::Turning { .. } => self.source(stack.top) == 0,
            Kind::Architectural { lost_in_sleep, .. } => lost_in_sleep && self.source(0) == 0,
        }
    }
}

struct Turning<'a, M> {
    lbr: &'a mut Lbr<M>,
    top: u32,
    top_writable: bool,
}

impl<M: Machine> Ring for Turning<'_, M> {
    fn depth(&self) -> usize {
        self.lbr.layout.depth
    }

    fn top(&mut self) -> usize {
        self.lbr.machine.read(self.top) as usize & self.depth().wrapping_sub(1)
    }

    fn set_top(&mut self, slot: usize) -> bool {
        if self.top_writable {
            self.lbr.machine.write(self.top, slot as u64);
        }
        self.top_writable
    }

    fn read(&mut self, slot: usize) -> Option<Entry> {
        self.lbr.read_slot(slot)
    }

    fn write(&mut self, slot: usize, entry: &Entry) {
        self.lbr.write_slot(slot, entry);
    }
}
