// SPDX-License-Identifier: GPL-2.0-only

//! Each layout of the last-branch record, on MSRs that fault as real ones are said to.

use std::collections::BTreeMap;

use perf_regs_arch::x86::lbr::{Kind, Layout, Lbr, Machine, msr, top_is_writable};
use perf_regs_core::lbr::{Hardware, Stack};

const TOP: u32 = 0x1c9;
const FROM: u32 = 0x680;
const TO: u32 = 0x6c0;
const INFO: u32 = 0xdc0;

#[derive(Clone, Copy, Default, PartialEq)]
enum Top {
    #[default]
    Writable,
    Ignores,
    Faults,
}

/// Only the MSRs in `values` exist.
#[derive(Default)]
struct Msrs {
    values: BTreeMap<u32, u64>,
    top: Top,
    accesses: usize,
    xsaves: Vec<&'static str>,
}

impl Machine for Msrs {
    fn read(&mut self, msr: u32) -> u64 {
        self.accesses += 1;
        self.values[&msr]
    }

    fn write(&mut self, msr: u32, value: u64) {
        assert!(self.try_write(msr, value), "a write to {msr:#x} faults");
    }

    fn try_write(&mut self, msr: u32, value: u64) -> bool {
        self.accesses += 1;
        match msr {
            TOP if self.top != Top::Writable => self.top == Top::Ignores,
            msr::ARCH_LBR_DEPTH => {
                self.values.values_mut().for_each(|value| *value = 0);
                true
            }
            _ => self.values.insert(msr, value).is_some(),
        }
    }

    fn xsaves(&mut self) {
        self.xsaves.push("save");
    }

    fn xrstors(&mut self) {
        self.xsaves.push("restore");
    }
}

fn turning(top_writable: bool, sign_quirk: bool, guest_select: bool) -> Kind {
    Kind::Turning { top: TOP, top_writable, sign_quirk, guest_select }
}

fn architectural(xsaves: bool, lost_in_sleep: bool) -> Kind {
    Kind::Architectural { xsaves, lost_in_sleep }
}

/// A ring with so many `words` to an entry, of which those in `slots` are filled.
fn lbr(kind: Kind, depth: usize, words: usize, slots: &[usize]) -> Lbr<Msrs> {
    let mut machine = Msrs::default();
    for (first, slot) in
        [FROM, TO, INFO][..words].iter().flat_map(|n| (0..depth).map(move |s| (n, s)))
    {
        let age = slots.iter().position(|&filled| filled == slot);
        machine
            .values
            .insert(first + slot as u32, age.map_or(0, |age| u64::from(*first) + age as u64));
    }
    if let Kind::Turning { top_writable, .. } = kind {
        machine.values.insert(TOP, slots.first().map_or(0, |&slot| slot as u64));
        machine.top = if top_writable { Top::Writable } else { Top::Faults };
    }
    let (to, info) = ((words > 1).then_some(TO), (words > 2).then_some(INFO));
    Lbr { machine, layout: Layout { kind, depth, from: FROM, to, info } }
}

fn saved(lbr: &mut Lbr<Msrs>) -> Stack {
    let mut stack = Stack::default();
    lbr.save(&mut stack);
    stack
}

/// The slots of a stack of `len` entries, newest first.
fn down_from(top: usize, len: usize, depth: usize) -> Vec<usize> {
    (0..len).map(|age| (top + depth - age) % depth).collect()
}

#[test]
fn the_older_ring_moves_to_another_cpu_at_stocks_cost() {
    for (depth, words) in [(4, 1), (4, 2), (8, 2), (16, 2), (32, 3)] {
        for (len, writable) in (0..=depth).flat_map(|len| [(len, true), (len, false)]) {
            let kind = turning(writable, false, false);
            let mut old = lbr(kind, depth, words, &down_from(1, len, depth));
            let mut new = lbr(kind, depth, words, &down_from(3, depth, depth));
            new.restore(&saved(&mut old));

            let moved = lbr(kind, depth, words, &down_from(3, len, depth));
            let mut wanted = if writable { old.machine.values } else { moved.machine.values };
            if !writable {
                wanted.insert(TOP, 3);
            }
            assert_eq!(new.machine.values, wanted, "{len} of {depth}, writable: {writable}");
            assert_eq!(old.machine.accesses, 1 + len * words + usize::from(len < depth));
            assert_eq!(new.machine.accesses, 1 + depth * words);
        }
    }
}

#[test]
fn architectural_lbr_moves_to_another_cpu_at_stocks_cost() {
    for (depth, len) in [8, 24, 32].into_iter().flat_map(|n| (0..=n).map(move |len| (n, len))) {
        let kind = architectural(false, false);
        let mut old = lbr(kind, depth, 3, &Vec::from_iter(0..len));
        let mut new = lbr(kind, depth, 3, &Vec::from_iter((0..depth).rev()));
        new.restore(&saved(&mut old));
        assert_eq!(new.machine.values, old.machine.values, "{len} of {depth}");
        let cost = 3 * len + usize::from(len < depth);
        assert_eq!((old.machine.accesses, new.machine.accesses), (cost, cost));
    }
}

#[test]
fn xsaves_replaces_every_access() {
    let mut lbr = lbr(architectural(true, false), 8, 3, &[0, 1]);
    let stack = saved(&mut lbr);
    lbr.restore(&stack);
    assert_eq!((lbr.machine.accesses, &*lbr.machine.xsaves), (0, &["save", "restore"][..]));
}

#[test]
fn the_quirk_extends_the_sign_into_the_tsx_flags_and_no_further() {
    // As the CPU records them: a predicted and a mispredicted kernel branch, and a user's.
    for (recorded, written) in [
        (0x1fff_ffff_8100_0000, 0x7fff_ffff_8100_0000),
        (0x9fff_ffff_8100_0000, 0xffff_ffff_8100_0000),
        (0x8000_0000_0040_1000, 0x8000_0000_0040_1000),
    ] {
        for quirk in [true, false] {
            let mut lbr = lbr(turning(true, quirk, false), 16, 2, &[0]);
            lbr.machine.values.insert(FROM, recorded);
            for _ in 0..2 {
                let stack = saved(&mut lbr);
                assert_eq!(stack.entries()[0].from, recorded);
                lbr.restore(&stack);
                assert_eq!(lbr.machine.values[&FROM], if quirk { written } else { recorded });
            }
        }
    }
}

#[test]
fn a_guests_filter_goes_with_its_entries() {
    let mut lbr = lbr(turning(true, false, true), 16, 2, &[5, 4]);
    lbr.machine.values.insert(msr::LBR_SELECT, 0x3c5);
    let before = lbr.machine.values.clone();
    let stack = saved(&mut lbr);
    lbr.flush();
    assert!(lbr.machine.values.iter().all(|(&msr, &value)| msr == TOP || value == 0));
    lbr.restore(&stack);
    assert_eq!(lbr.machine.values, before);
}

#[test]
fn a_wipe_shows_where_there_can_be_one() {
    for (kind, slot, shows) in [
        (turning(true, false, false), 5, true),
        (architectural(false, true), 0, true),
        (architectural(false, false), 0, false),
    ] {
        let mut lbr = lbr(kind, 8, 3, &[slot]);
        let stack = saved(&mut lbr);
        assert!(!lbr.wiped(&stack));
        lbr.flush();
        assert_eq!(lbr.wiped(&stack), shows, "{kind:?}");
    }
}

#[test]
fn trying_the_top_leaves_it_as_it_was_and_the_ring_off() {
    for top in [Top::Writable, Top::Ignores, Top::Faults] {
        let values = BTreeMap::from([(TOP, 6), (msr::DEBUGCTL, 0x4001)]);
        let mut machine = Msrs { values, top, ..Msrs::default() };
        assert_eq!(top_is_writable(&mut machine, TOP), top == Top::Writable);
        assert_eq!(machine.values, BTreeMap::from([(TOP, 6), (msr::DEBUGCTL, 0x4000)]));
    }
}
