//! The symbols that simpleperf stores in a recording.

use perf_regs_uapi::sample::misc;

use crate::builder::{Attr, Builder, PID};
use crate::made::frames;

/// A path, a `DsoType`, the lowest address, its offset in the file, and one function's address and
/// name.
type File = (&'static str, u8, u8, Option<u8>, u8, &'static str);

const FILES: [File; 4] = [
    ("/system/bin/app", 2, 0x40, Some(0x10), 0x50, "_ZN4View4drawEv"),
    ("/system/lib/old.so", 2, 0x40, None, 0x50, "old"),
    ("/data/base.vdex", 3, 0, None, 0x30, "com.example.Main.run"),
    ("[kernel.kallsyms]", 0, 0, None, 0x70, "schedule"),
];

fn first_form(&(path, kind, lowest, offset, start, name): &File) -> Vec<u8> {
    let (word, long) = (|it: u8| u32::from(it).to_le_bytes(), |it: u8| u64::from(it).to_le_bytes());
    let symbol = [&long(start)[..], &word(8), name.as_bytes(), &[0]].concat();
    let offset = Vec::from_iter(offset.into_iter().flat_map(long));
    [path.as_bytes(), &[0], &word(kind), &long(lowest), &word(1), &symbol, &offset].concat()
}

fn protobuf(&(path, kind, lowest, offset, start, name): &File) -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let symbol = [&[1 << 3, start, 2 << 3, 8][..], &field(3, name.as_bytes())].concat();
    let offset = offset.map(|offset| field(6, &[1 << 3, offset])).unwrap_or_default();
    [field(1, path.as_bytes()), vec![2 << 3, kind, 3 << 3, lowest], field(4, &symbol), offset]
        .concat()
}

#[test]
fn both_forms_name_native_java_and_kernel_frames_without_a_binary() {
    for (feature, entries) in
        [(128, FILES.each_ref().map(first_form)), (132, FILES.each_ref().map(protobuf))]
    {
        let mut recording = Builder::empty();
        let event = recording.event("cycles", Attr::default());
        let sized =
            entries.map(|entry| [(entry.len() as u32).to_le_bytes().to_vec(), entry].concat());
        recording.machine("x86_64").feature(feature, &sized.concat());
        for (start, file) in (0x1000..).step_by(0x1000).zip(&FILES[..3]) {
            recording.mmap(PID, [start, 0x100, 0x18], file.0.as_bytes());
        }
        recording.chain(event, &[0x1008, 0x2018, 0x3019]);
        recording.sample(|it| (it.event, it.mode, it.ip) = (event, misc::KERNEL, 0x74));
        let (samples, summary) = frames(&recording, |_| {});
        assert_eq!(samples, ["View::draw < old < com.example.Main.run", "schedule"]);
        assert!(!summary.contains("/system") && !summary.contains("kernel frames"), "{summary}");
        assert_eq!(frames(recording.chain(event, &[0x1010]), |_| {}).0[2], "[app]");
    }
}
