//! Names, lines and unwind tables for code that was made at run time, from the files that its
//! runtime wrote.

mod formats;

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use self::formats::Stored;
use crate::binary::elf::{Elf, Kind};
use crate::binary::{Abi, Binary, Search, SourceFrame, host};
use crate::warning::Warning;
use perf_regs_perf_data::{Bytes, Recording};
use perf_regs_uapi::Endian;

/// The most functions that are kept for processes other than the current one.
const MAX_KEPT: usize = 1 << 19;
/// The largest file that is read.
const MAX_FILE: u64 = 1 << 30;

/// A piece of generated code.
#[derive(Clone)]
pub struct Function {
    addresses: Range<u64>,
    /// When it was put there, on the recording's clock. It is 0 if that is not known.
    since: u64,
    name: Box<[u8]>,
    stored: Option<Box<Stored>>,
}

/// What an address held at some time.
pub struct Answer<'a> {
    pub function: Option<Generated<'a>>,
    /// The time for which that holds.
    pub during: Range<u64>,
}

/// A function, and the file that lists it.
pub struct Generated<'a> {
    function: &'a Function,
    file: &'a Path,
}

impl Generated<'_> {
    pub fn name(&self) -> &[u8] {
        &self.function.name
    }

    pub fn start(&self) -> u64 {
        self.function.addresses.start
    }

    /// Its code and its unwind table, if a jitdump file has those.
    pub fn binary(&self, abi: &'static dyn Abi, endian: Endian) -> Option<Binary> {
        let (stored, definition) = (self.function.stored.as_ref()?, abi.definition());
        let kind = Kind {
            machine: object::elf::Machine(definition.elf_machine),
            is_64: definition.address_size == 8,
            flags: object::elf::FileFlags(definition.elf_flags),
            endian,
        };
        let elf = Elf::generated(
            kind,
            self.start(),
            self.read(&stored.code)?,
            &self.read(&stored.eh_frame)?,
        )?;
        Some(Binary::generated(elf, self.function.addresses.clone(), abi))
    }

    pub fn line(&self, address: u64, endian: Endian) -> Option<SourceFrame> {
        let stored = self.function.stored.as_ref()?;
        let address = stored.lines_base.wrapping_add(address - self.start());
        formats::line(Bytes::new(&self.read(&stored.lines)?, endian), address)
    }

    fn read(&self, part: &Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (part.end - part.start) as usize];
        File::open(self.file).ok()?.read_exact_at(&mut bytes, part.start).ok().map(|()| bytes)
    }
}

/// One of the two files in which a process lists its code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum List {
    Jitdump,
    PerfMap,
}

/// The functions of one list. They can overlap, since a runtime reuses its memory.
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
    by_process: HashMap<(u32, List), Code>,
    /// The number of functions in `by_process`.
    kept: usize,
}

impl JitNames {
    /// Notes a mapping. A runtime maps its `jit-PID.dump` so that the recording has the path.
    pub fn add_mapping(&mut self, pid: u32, path: &Path) {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if name.starts_with("jit-") && name.ends_with(".dump") {
            self.dumps.insert(pid, path.into());
            self.by_process.remove(&(pid, List::Jitdump));
        }
    }

    pub fn has_any(&mut self, pid: u32, search: &Search, recording: &Recording) -> bool {
        let lists = [List::Jitdump, List::PerfMap];
        lists.into_iter().any(|list| !self.code(pid, list, search, recording).functions.is_empty())
    }

    /// What the process had at `address` at the time of the current sample.
    pub fn find(
        &mut self,
        pid: u32,
        address: u64,
        search: &Search,
        recording: &Recording,
    ) -> Answer<'_> {
        // A runtime may write both, and leave its jitdump file unfinished.
        let is_dumped =
            self.code(pid, List::Jitdump, search, recording).at(address).next().is_some();
        let list = if is_dumped { List::Jitdump } else { List::PerfMap };
        let (code, now) = (self.code(pid, list, search, recording), recording.now);
        let earlier = code.at(address).filter(|entry| entry.function.since <= now);
        let newest = earlier.clone().max_by_key(|entry| (entry.function.since, entry.order));
        let newest = newest.map(|entry| &entry.function);
        let is_rival = |other: &Function| {
            newest.is_some_and(|it| it.since == other.since && it.name != other.name)
        };
        if earlier.into_iter().any(|entry| is_rival(&entry.function)) {
            search.warn(Warning::ReusedAddresses(code.file.clone()));
        }
        let later = code.at(address).map(|entry| entry.function.since).filter(|&time| time > now);
        Answer {
            function: newest.map(|function| Generated { function, file: &code.file }),
            during: newest.map_or(0, |it| it.since)..later.min().unwrap_or(u64::MAX),
        }
    }

    fn code(&mut self, pid: u32, list: List, search: &Search, recording: &Recording) -> &Code {
        if !self.by_process.contains_key(&(pid, list)) {
            if self.kept > MAX_KEPT {
                self.by_process.retain(|&(owner, _), _| owner == pid);
                self.kept = 0;
            }
            let code = self.read(pid, list, search, recording).unwrap_or_default();
            self.kept += 1 + code.functions.len();
            self.by_process.insert((pid, list), code);
        }
        &self.by_process[&(pid, list)]
    }

    fn read(&self, pid: u32, list: List, search: &Search, recording: &Recording) -> Option<Code> {
        let dump = self.dumps.get(&pid);
        if list == List::Jitdump {
            let file = locate(pid, &[dump?.clone()], search, recording)?;
            // Only `perf record -k` uses a clock that the runtime can read too.
            let has_same_clock = recording.metadata.clock.is_some();
            let functions = formats::jitdump(&fs::read(&file).ok()?, has_same_clock)?;
            return Some(Code::new(file, functions));
        }
        // In a container, a process names its files after the id that it has there.
        let in_name = || dump?.file_stem()?.to_str()?.strip_prefix("jit-")?.parse().ok();
        let own_pid = in_name().or_else(|| host::made(recording).then(|| host::own_pid(pid))?);
        let pids = [pid].into_iter().chain(own_pid.filter(|&own| own != pid));
        let paths: Vec<PathBuf> = pids.map(|pid| format!("/tmp/perf-{pid}.map").into()).collect();
        let file = locate(pid, &paths, search, recording)?;
        let functions = formats::perf_map(&fs::read(&file).ok()?);
        Some(Code::new(file, functions))
    }
}

/// The file that process `pid` wrote. The first of `paths` is its name outside any container, and
/// the last its name inside. Only a process id tells it from another's, so this machine's counts
/// only if the recording was made here, and while the file existed.
fn locate(pid: u32, paths: &[PathBuf], search: &Search, recording: &Recording) -> Option<PathBuf> {
    let usable =
        |file: &Path| fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= MAX_FILE);
    let is_usable = |file: &PathBuf| usable(file).is_some();
    if let Some(file) = paths.iter().flat_map(|path| search.in_sysroots(path)).find(is_usable) {
        return Some(file);
    }
    let (outside, inside) = (paths.first()?, paths.last()?);
    let inside = host::process(pid).join("root").join(inside.strip_prefix("/").unwrap_or(inside));
    let inside = Some(inside).filter(|it| host::made(recording) && usable(it).is_some());
    let here = Some(outside.clone()).filter(is_usable);
    let file = if paths.len() > 1 { inside.or(here) } else { here.or(inside) }?;
    let dates = usable(&file)?.created().ok().zip(recording.metadata.written);
    if !host::made(recording) || dates.is_some_and(|(created, written)| created > written) {
        search.warn(Warning::OtherProcess(file));
        return None;
    }
    Some(file)
}
