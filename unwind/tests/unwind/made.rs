//! Programs that a test builds, and recordings with a sample at addresses of its choice in them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSegment, ObjectSymbol};
use perf_regs_unwind::Options;
use tempfile::TempDir;

use crate::builder::{Attr, Builder, PID};
use crate::unwinder;

/// A folder in which a test runs commands.
pub struct Place(pub TempDir);

impl Place {
    pub fn new(script: &str) -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        place.run(script);
        place
    }

    /// `$TINY` is the x86-64 fixture's program.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-euc", script]).env("TINY", crate::fixtures().join(crate::X86_64));
        let ran = shell.current_dir(&self.0).output().unwrap();
        assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

pub fn function(file: &Path, name: &str) -> Range<u64> {
    let bytes = fs::read(file).unwrap();
    let file = object::File::parse(&bytes[..]).unwrap();
    let symbol = file.symbol_by_name(name).expect(name);
    symbol.address()..symbol.address() + symbol.size()
}

/// A recording in which `file` is mapped as `path`, where it was linked, and its event without
/// stacks.
pub fn mapped(file: &Path, path: &str) -> (Builder, u64) {
    let (bytes, mut builder) = (fs::read(file).unwrap(), Builder::empty());
    let event = builder.event("faults", Attr::default());
    for segment in object::File::parse(&bytes[..]).unwrap().segments() {
        let place = [segment.address(), segment.size(), segment.file_range().0];
        builder.mmap(PID, place, path.as_bytes());
    }
    (builder, event)
}

/// Each sample's frames, innermost first, as `name file:line < ...`, and then the summary.
pub fn frames(builder: &Builder, change: impl FnOnce(&mut Options)) -> (Vec<String>, String) {
    let (mut unwinder, mut samples) = (unwinder(builder, change), Vec::new());
    while let Some(trace) = unwinder.next_trace().unwrap() {
        let frames = trace.frames().map(|frame| match frame.file.zip(frame.line) {
            Some((file, line)) => {
                format!("{} {}:{line}", frame.name, file.rsplit('/').next().unwrap())
            }
            None => frame.name.to_owned(),
        });
        samples.push(frames.collect::<Vec<_>>().join(" < "));
    }
    (samples, unwinder.summary().to_string())
}

/// Asks for inlined functions and lines, from this one sysroot.
pub fn in_detail(sysroot: PathBuf) -> impl FnOnce(&mut Options) {
    |options| (options.sysroots, options.inline, options.lines) = (vec![sysroot], true, true)
}
