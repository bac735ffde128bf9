//! What the real perf recorded, on every kernel and ABI.

use std::io::Cursor;

use perf_regs_uapi::arm64::{ARM64, Reg};
use perf_regs_unwind::{Stop, Unwinder};

use crate::{PAIRS, Unwound, WHOLE, X86_64, find, fixtures, options, recording};

#[track_caller]
fn assert_whole(pair: &str, data: &[u8]) {
    let mut in_leaf = Unwound::of(data).stacks;
    in_leaf.retain(|(names, _)| names.ends_with(";leaf"));
    assert!(in_leaf.len() >= 3, "{pair} has {} samples in its leaf", in_leaf.len());
    for stack in in_leaf {
        assert_eq!(stack, (format!("{pair};{WHOLE}"), None));
    }
}

#[test]
fn every_sample_in_the_leaf_is_whole() {
    for pair in PAIRS {
        assert_whole(pair, &recording(pair));
    }
}

/// `tests/stepping/recording.rs` has made these under qemu-user, without a kernel or perf.
#[test]
fn the_other_targets_are_whole_too() {
    for pair in ["arm-aarch32", "riscv64-rv64", "ppc64le-elfv2", "s390x-s390x"] {
        let stacks = Unwound::of(&recording(pair)).stacks;
        assert_eq!(stacks, vec![(format!("tiny;{WHOLE}"), None); 4], "{pair}");
    }
}

/// The header's last words are lost, the name of the architecture among them.
#[test]
fn a_killed_recorder_loses_no_sample() {
    for pair in PAIRS {
        let mut data = recording(pair);
        let is_big = data.starts_with(b"2ELIFREP");
        let read = if is_big { u64::from_be_bytes } else { u64::from_le_bytes };
        let [start, size] = [40, 48].map(|at| read(data[at..][..8].try_into().unwrap()));
        data.truncate((start + size) as usize);
        data[48..56].fill(0);
        assert_whole(pair, &data);
        Unwound::of(&data).assert_reports("recorder was killed");
    }
}

#[test]
fn samples_have_their_abi_event_and_registers() {
    for pair in PAIRS {
        let mut unwinder =
            Unwinder::new(Cursor::new(recording(pair)), options(&fixtures())).unwrap();
        let trace = unwinder.next_trace().unwrap().unwrap();
        assert_eq!(trace.abi(), Some(pair.split_once('-').unwrap().1));
        assert_eq!(trace.event(), "cpu-clock:u", "{pair}");
        let pc =
            trace.registers().find(|(register, _)| register.spellings().any(|name| name == "pc"));
        assert_eq!(pc.unwrap().1, trace.frames().next().unwrap().address, "{pair}");
    }
}

#[test]
fn an_sve_frame_stops_without_vg() {
    let mut data = recording("arm64-aarch64");
    // The event now says that the last value of each dump is some other register's.
    let mask = (ARM64.general | Reg::Vg.mask()).bits();
    let at = find(&data, &mask.to_le_bytes());
    data[at..][..8].copy_from_slice(&(mask + Reg::Vg.mask().bits()).to_le_bytes());
    let unwound = Unwound::of(&data);
    assert_eq!(unwound.usual(), ("inner;leaf", Some(Stop::NoVg)));
    unwound.assert_reports("vg not recorded; remedy: record with");
}

#[test]
fn inlined_frames_come_on_request() {
    for pair in [X86_64, "mips64el-n32"] {
        let mut options = options(&fixtures());
        options.inline = true;
        let unwound = Unwound::with(&recording(pair), options);
        assert_eq!(unwound.usual(), ("_start;outer;middle;inlined;inner;leaf", None));
    }
}
