//! The code that each process has, for the sieve; and the processes that ran before the recording.

use alloc::format;
use alloc::rc::Rc;
use alloc::vec::Vec;

use bytemuck::cast;
use linux_raw_sys::errno;
use perf_regs_events::kind;
use perf_regs_stream::sample::Code;

use crate::failure::Result;
use crate::records::{self, Change, Format};
use crate::sys::{self, Errno};
use crate::text::{self, digits};

#[derive(Clone, Default)]
struct Process {
    pid: u32,
    epoch: u32,
    code: Rc<Code>,
    /// It was not there at the last sweep.
    is_gone: bool,
}

#[derive(Default)]
pub struct Processes {
    /// By pid.
    known: Vec<Process>,
    unknown: Process,
    last_epoch: u32,
    /// How many were left by the last sweep.
    swept: usize,
}

impl Processes {
    /// A process's epoch and its code.
    #[inline]
    pub fn get(&self, pid: u32) -> (u32, &Code) {
        let process = self.find(pid);
        (process.epoch, &process.code)
    }

    #[inline]
    fn find(&self, pid: u32) -> &Process {
        self.place(pid).map_or(&self.unknown, |index| &self.known[index])
    }

    #[inline]
    fn place(&self, pid: u32) -> core::result::Result<usize, usize> {
        self.known.binary_search_by_key(&pid, |process| process.pid)
    }

    pub fn apply(&mut self, change: &Change) {
        match *change {
            Change::Map(ref mapping)
                if !self.find(mapping.pid).code.covers(mapping.start, mapping.end) =>
            {
                Rc::make_mut(self.changed(mapping.pid)).add(mapping.start, mapping.end);
            }
            Change::Map(_) => {}
            Change::Fork { parent, child } => *self.changed(child) = self.find(parent).code.clone(),
            Change::Exec { pid } => *self.changed(pid) = self.unknown.code.clone(),
        }
    }

    /// Starts a new epoch for a process, and gives its code to be changed.
    fn changed(&mut self, pid: u32) -> &mut Rc<Code> {
        let index = self.place(pid).unwrap_or_else(|index| {
            self.known.insert(index, Process { pid, ..self.unknown.clone() });
            index
        });
        self.last_epoch = self.last_epoch.wrapping_add(1);
        let process = &mut self.known[index];
        (process.epoch, process.is_gone) = (self.last_epoch, false);
        &mut process.code
    }

    /// Forgets those that have ended, now and then. Call it only after a round that left no record:
    /// all records of a process that was gone before that round have then been read.
    pub fn sweep(&mut self) {
        if self.known.len() > 2 * self.swept + 64 {
            self.known.retain(|process| !process.is_gone);
            for process in &mut self.known {
                process.is_gone = sys::kill(process.pid, 0) == Err(Errno(errno::ESRCH));
            }
            self.swept = self.known.iter().filter(|process| !process.is_gone).count();
        }
    }
}

/// The processes that `ids` name, once each. An id may be that of a thread.
pub fn processes_of(ids: &[u32]) -> Result<Vec<u32>> {
    let mut pids = Vec::new();
    for id in ids {
        let Some(pid) = status_field(*id, b"Tgid:") else {
            fail!("there is no process {id} on the recorded machine: `ps` there lists them");
        };
        pids.extend(Some(pid).filter(|pid| !pids.contains(pid)));
    }
    Ok(pids)
}

/// A number in `/proc/PID/status`.
pub fn status_field(pid: u32, name: &[u8]) -> Option<u32> {
    let status = sys::read_file(format!("/proc/{pid}/status").as_bytes()).ok()?;
    let value = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?;
    digits(value.trim_ascii(), 10)?.try_into().ok()
}

/// Makes up the records that the kernel would have written for a process: its threads' names, and
/// its mappings.
pub fn describe(pid: u32, format: Format, take: &mut dyn FnMut(u32, &[u64])) {
    let threads = text::numbered(&format!("/proc/{pid}/task"));
    for &tid in &threads {
        if let Ok(name) = sys::read_file(format!("/proc/{pid}/task/{tid}/comm").as_bytes()) {
            let name = name.strip_suffix(b"\n");
            take(kind::COMM, &format.record(kind::COMM, &[cast([pid, tid])], name, 0));
        }
    }
    // A thread that has exited lists nothing, and the first one may have.
    for tid in threads {
        let mut has_any = false;
        let mut add = |line: &[u8]| {
            has_any = true;
            if let Some((fields, path, is_code)) = mapping(pid, line) {
                let mut record = format.record(kind::MMAP2, &fields, Some(path), 0);
                if !is_code {
                    records::mark_as_data(&mut record);
                }
                take(kind::MMAP2, &record);
            }
        };
        if sys::for_each_line(&format!("/proc/{pid}/task/{tid}/maps"), &mut add).is_ok() && has_any
        {
            break;
        }
    }
}

/// The fields and the path of an `MMAP2` record, from a line of `maps` that is about code or about
/// a read-only part of a file. It says too whether it is code.
pub fn mapping(pid: u32, line: &[u8]) -> Option<([u64; 8], &[u8], bool)> {
    let mut parts = line.split(|byte| b" -".contains(byte));
    let mut next = |base| digits(parts.next()?, base);
    let (start, end) = (next(16)?, next(16)?);
    let rest = &line[line.iter().position(|&byte| byte == b' ')? + 1..];
    let (&[read, write, run, sharing, _], rest) = rest.split_first_chunk()?;
    let mut parts = rest.splitn(5, |byte| b" :".contains(byte));
    let mut next = |base| digits(parts.next()?, base);
    let (offset, major, minor, inode) = (next(16)?, next(16)? as u32, next(16)? as u32, next(10)?);
    let path =
        Some(parts.next().unwrap_or_default().trim_ascii_start()).filter(|path| !path.is_empty());

    let protection =
        u32::from(read == b'r') | u32::from(write == b'w') << 1 | u32::from(run == b'x') << 2;
    let flags = cast([protection, if sharing == b's' { 1 } else { 2 }]);
    let fields =
        [cast([pid, pid]), start, end - start, offset, cast([major, minor]), inode, 0, flags];
    (run == b'x' || protection == 1 && inode != 0)
        .then(|| (fields, path.unwrap_or(b"//anon"), run == b'x'))
}
