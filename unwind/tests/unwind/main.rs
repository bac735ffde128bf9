//! The unwinder, on committed recordings and on recordings made up from one of them.
//!
//! `fixtures/` holds `programs/tiny.c` built for each kernel and ABI, and what the real perf
//! recorded of it in a guest. `cargo run -p perf-regs --example unwind_fixtures` makes them again.

mod advice;
mod binaries;
mod build_folders;
mod builder;
mod chains;
mod container;
mod damage;
mod debuginfod;
mod difference;
mod exports;
mod filters;
mod formats;
mod frames;
mod generated;
mod go;
mod identity;
mod kernel;
mod library;
mod made;
mod recorded;
mod report;
mod scopes;
mod shortcuts;
mod simpleperf;
mod waits;
mod weights;

use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use object::Object;
use perf_regs_unwind::{Format, Options, Stop, Summary, Unwinder};
use tempfile::{TempDir, tempdir};

/// Every kernel and ABI pair.
const PAIRS: [&str; 9] = [
    "x86_64-x86-64",
    "x86_64-i386",
    "i386-i386",
    "arm64-aarch64",
    "arm64-aarch32",
    "mips64el-n64",
    "mips64el-n32",
    "mips64el-o32",
    "mips-o32",
];
const X86_64: &str = PAIRS[0];

/// The stack in `tiny.c`'s leaf.
const WHOLE: &str = "_start;outer;middle;inner;leaf";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn recording(pair: &str) -> Vec<u8> {
    fs::read(fixtures().join(format!("{pair}.data"))).unwrap()
}

fn program(pair: &str) -> Vec<u8> {
    fs::read(fixtures().join(pair)).unwrap()
}

/// The number of the line of `tiny.c` that has just this statement. The fixtures were built from
/// its text without the first line, which names the licence.
fn line_of(statement: &str) -> usize {
    let mut lines = include_str!("../programs/tiny.c").lines().skip(1);
    1 + lines.position(|line| line.trim() == statement).unwrap()
}

fn folder_with(path: &str, bytes: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
    fs::write(folder.path().join(path), bytes).unwrap();
    folder
}

fn build_id() -> Vec<u8> {
    object::File::parse(&program(X86_64)[..]).unwrap().build_id().unwrap().unwrap().to_vec()
}

/// `.build-id/xx/yyyy`
fn id_path() -> String {
    let hex: String = build_id().iter().map(|byte| format!("{byte:02x}")).collect();
    format!(".build-id/{}/{}", &hex[..2], &hex[2..])
}

/// Options that find binaries in `sysroot` and in no cache.
fn options(sysroot: &Path) -> Options {
    let mut options = Options::default();
    options.sysroots.push(sysroot.into());
    (options.build_id_cache, options.debuginfod) = Default::default();
    options
}

/// What a recording gave.
struct Unwound {
    /// For each sample: `comm;outer;inner`, and why it stopped.
    stacks: Vec<(String, Option<Stop>)>,
    summary: Summary,
}

impl Unwound {
    fn of(data: &[u8]) -> Self {
        Self::with(data, options(&fixtures()))
    }

    fn with(data: &[u8], options: Options) -> Self {
        Self::from(Unwinder::new(Cursor::new(data.to_vec()), options).unwrap())
    }

    fn from(mut unwinder: Unwinder) -> Self {
        let mut stacks = Vec::new();
        while let Some(trace) = unwinder.next_trace().unwrap() {
            let mut names: Vec<_> = trace.frames().map(|frame| frame.name).collect();
            names.push(trace.comm());
            names.reverse();
            stacks.push((names.join(";"), trace.stop()));
        }
        Self { stacks, summary: unwinder.summary().clone() }
    }

    fn names(&self) -> Vec<&str> {
        self.stacks.iter().map(|(names, _)| &names[..]).collect()
    }

    /// The one outcome that most samples share, without the task's name.
    fn usual(&self) -> (&str, Option<Stop>) {
        let count = |stack: &&_| self.stacks.iter().filter(|other| other == stack).count();
        let (names, stop) = self.stacks.iter().max_by_key(count).unwrap();
        (names.split_once(';').unwrap().1, *stop)
    }

    #[track_caller]
    fn assert_reports(&self, text: &str) {
        assert!(self.summary.to_string().contains(text), "{}", self.summary);
    }
}

fn write(data: &[u8], options: Options, format: Format) -> Result<String, perf_regs_unwind::Error> {
    let mut out = Vec::new();
    Unwinder::new(Cursor::new(data.to_vec()), options)?.write(format, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

/// The addresses of the stack in the leaf: the pc, then those in inner, middle, outer and _start.
fn addresses() -> [u64; 5] {
    let mut unwinder = unwinder(builder::Builder::new().leaf(), |_| {});
    let frames = unwinder.next_trace().unwrap().unwrap().frames();
    frames.map(|frame| frame.address).collect::<Vec<_>>().try_into().unwrap()
}

/// The leaf's return addresses, innermost first.
fn returns() -> Vec<u64> {
    addresses()[1..].to_vec()
}

/// Opens a made-up recording, with the options as `change` leaves them.
fn unwinder(recording: &builder::Builder, change: impl FnOnce(&mut Options)) -> Unwinder {
    let mut options = options(&fixtures());
    change(&mut options);
    Unwinder::new(Cursor::new(recording.bytes()), options).unwrap()
}

/// The output, and the summary.
fn printed(mut unwinder: Unwinder, format: Format) -> (String, String) {
    let mut out = Vec::new();
    unwinder.write(format, &mut out).unwrap();
    (String::from_utf8(out).unwrap(), unwinder.summary().to_string())
}

/// Where `needle` first is.
fn find(haystack: &[u8], needle: &[u8]) -> usize {
    haystack.windows(needle.len()).position(|bytes| bytes == needle).unwrap()
}
