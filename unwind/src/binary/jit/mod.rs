//! Names for code that was made at run time, from the files that its runtime wrote.

mod formats;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::binary::{Search, host};
use crate::warning::Warning;
use perf_regs_perf_data::Recording;

/// The most functions that are kept for processes other than the current one.
const MAX_KEPT: usize = 1 << 19;
/// The largest file that is read.
const MAX_FILE: u64 = 1 << 30;

/// A piece of generated code.
pub struct Function {
    addresses: Range<u64>,
    /// When it was put there, on the recording's clock. It is 0 if that is not known.
    since: u64,
    name: Box<[u8]>,
}

/// What an address held at some time.
pub struct Answer<'a> {
    /// The function's name, and the offset in it.
    pub function: Option<(&'a [u8], u64)>,
    /// The time for which that holds.
    pub during: Range<u64>,
}

/// The functions of one process. They can overlap, since a runtime reuses its memory.
#[derive(Default)]
struct Code {
    file: PathBuf,
    /// By address. Each comes with its place in the file, and with the highest end so far, which
    /// tells a search when to stop looking further back.
    functions: Vec<Entry>,
}

struct Entry {
    function: Function,
    order: usize,
    highest_end: u64,
}

impl Code {
    fn new(file: PathBuf, functions: Vec<Function>) -> Self {
        let entry = |(order, function)| Entry { function, order, highest_end: 0 };
        let mut functions: Vec<_> = functions.into_iter().enumerate().map(entry).collect();
        functions.sort_unstable_by_key(|entry| entry.function.addresses.start);
        let mut highest_end = 0;
        for entry in &mut functions {
            highest_end = entry.function.addresses.end.max(highest_end);
            entry.highest_end = highest_end;
        }
        Self { file, functions }
    }

    /// Every function that was ever at `address`.
    fn at(&self, address: u64) -> impl Iterator<Item = &Entry> + Clone {
        let after = self.functions.partition_point(|it| it.function.addresses.start <= address);
        let before = self.functions[..after].iter().rev();
        before
            .take_while(move |entry| address < entry.highest_end)
            .filter(move |entry| entry.function.addresses.contains(&address))
    }
}

#[derive(Default)]
pub struct JitNames {
    /// The jitdump file of each process that has mapped one.
    dumps: HashMap<u32, PathBuf>,
    by_process: HashMap<u32, Code>,
    /// The number of functions in `by_process`.
    kept: usize,
}

impl JitNames {
    /// Notes a mapping. A runtime maps its `jit-PID.dump` so that the recording has the path.
    pub fn add_mapping(&mut self, pid: u32, path: &Path) {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if name.starts_with("jit-") && name.ends_with(".dump") {
            self.dumps.insert(pid, path.into());
            self.by_process.remove(&pid);
        }
    }

    /// What the process had at `address` at the time of the current sample.
    pub fn find(
        &mut self,
        pid: u32,
        address: u64,
        search: &Search,
        recording: &Recording,
        warnings: &mut Vec<Warning>,
    ) -> Answer<'_> {
        if !self.by_process.contains_key(&pid) {
            if self.kept > MAX_KEPT {
                (self.by_process, self.kept) = Default::default();
            }
            let code = self.read(pid, search, recording, warnings).unwrap_or_default();
            self.kept += 1 + code.functions.len();
            self.by_process.insert(pid, code);
        }
        let (code, now) = (&self.by_process[&pid], recording.now);
        let earlier = code.at(address).filter(|entry| entry.function.since <= now);
        let newest = earlier.clone().max_by_key(|entry| (entry.function.since, entry.order));
        let newest = newest.map(|entry| &entry.function);
        let is_rival = |other: &Function| {
            newest.is_some_and(|it| it.since == other.since && it.name != other.name)
        };
        if earlier.into_iter().any(|entry| is_rival(&entry.function)) {
            warnings.push(Warning::ReusedAddresses(code.file.clone()));
        }
        let later = code.at(address).map(|entry| entry.function.since).filter(|&time| time > now);
        Answer {
            function: newest.map(|it| (&it.name[..], address - it.addresses.start)),
            during: newest.map_or(0, |it| it.since)..later.min().unwrap_or(u64::MAX),
        }
    }

    fn read(
        &self,
        pid: u32,
        search: &Search,
        recording: &Recording,
        warnings: &mut Vec<Warning>,
    ) -> Option<Code> {
        let from_dump = self.dumps.get(&pid).and_then(|path| {
            let file = locate(path, search, recording, warnings)?;
            // Only `perf record -k` uses a clock that the runtime can read too.
            let has_same_clock = recording.metadata.clock.is_some();
            let functions = formats::jitdump(&fs::read(&file).ok()?, has_same_clock)?;
            Some(Code::new(file, functions))
        });
        from_dump.or_else(|| {
            let file =
                locate(format!("/tmp/perf-{pid}.map").as_ref(), search, recording, warnings)?;
            let functions = formats::perf_map(&fs::read(&file).ok()?);
            Some(Code::new(file, functions))
        })
    }
}

/// The file that a process wrote at `path`. Only a process id tells it from another's, so this
/// machine's counts only if the recording was made here, and while the file existed.
fn locate(
    path: &Path,
    search: &Search,
    recording: &Recording,
    warnings: &mut Vec<Warning>,
) -> Option<PathBuf> {
    let usable =
        |file: &Path| fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= MAX_FILE);
    if let Some(file) = search.in_sysroots(path).find(|file| usable(file).is_some()) {
        return Some(file);
    }
    let dates = usable(path)?.created().ok().zip(recording.metadata.written);
    if !host::made(recording) || dates.is_some_and(|(created, written)| created > written) {
        warnings.push(Warning::OtherProcess(path.into()));
        return None;
    }
    Some(path.into())
}
