//! The records that say what ran where, and the samples.

use perf_regs_uapi::sample::Sample;

use crate::bytes::Bytes;

/// `PERF_RECORD_*` without the prefix. From 64 on they come from the perf tool, not the kernel.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const SIMPLEPERF_EVENT_ID: u32 = 32774;
}

const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_FORK_EXEC: u16 = 1 << 13;
const MISC_SWITCH_OUT: u16 = 1 << 13;
const MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
/// simpleperf's own.
const PROT_JIT_SYMFILE_MAP: u32 = 0x4000;
const KSYMBOL_UNREGISTER: u16 = 1;
/// `MAP_HUGETLB`, as most architectures and as MIPS number it. No record has another flag there.
const MAP_HUGETLB: u32 = 0x4_0000 | 0x8_0000;

/// A thread.
#[derive(Clone, Copy)]
pub struct Task {
    /// The id of its process.
    pub pid: u32,
    /// Its own id.
    pub tid: u32,
}

/// Which file was mapped, as the recorded machine's file system knew it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The device's major number.
    pub major: u32,
    /// Its minor number.
    pub minor: u32,
    /// The inode's number on that device.
    pub number: u64,
    /// Tells apart files that had the same number in turn. It is 0 where the file system has none,
    /// and in the records that perf makes up from `/proc/PID/maps`.
    pub generation: u64,
}

/// A new mapping, which takes the place of whatever it overlaps.
pub struct Mmap<'a> {
    /// The thread that made it.
    pub task: Task,
    /// Its first address.
    pub start: u64,
    /// Its size in bytes.
    pub len: u64,
    /// Where `start` is in the file.
    pub offset: u64,
    /// The file's path, or a name such as `[vdso]`.
    pub path: &'a [u8],
    /// The file's build id, as the kernel read it (`perf record --buildid-mmap`).
    pub build_id: Option<&'a [u8]>,
    /// A record has the build id or the inode, never both, and an old one has neither.
    pub inode: Option<Inode>,
    /// It is executable.
    pub is_code: bool,
    /// Its flags say that its path is no binary: it has huge pages, or simpleperf marked it as JIT
    /// code.
    pub is_anonymous: bool,
}

/// A change to a task or to its memory.
pub enum Change<'a> {
    /// Something was mapped.
    Mmap(Mmap<'a>),
    /// A thread got a new name.
    Comm {
        /// The thread.
        task: Task,
        /// The name.
        name: &'a [u8],
        /// It has started another program.
        is_exec: bool,
    },
    /// A thread or a process was made.
    Fork {
        /// The new thread.
        task: Task,
        /// The thread that made it.
        parent: Task,
        /// perf made the record up for a task that was running already, and lists its memory next.
        is_old: bool,
    },
    /// A thread has ended.
    Exit(Task),
    /// The kernel made or freed code of its own, such as a BPF program.
    KernelCode {
        /// Its first address.
        start: u64,
        /// Its size in bytes.
        len: u32,
        /// Its name, or `None` if it was freed.
        name: Option<&'a [u8]>,
    },
}

/// How a thread came to a CPU, or left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// It runs from now on.
    In,
    /// It waits for something. Before Linux 4.17 every switch out is said to be this.
    Blocked,
    /// It could go on, but another thread gets the CPU.
    Preempted,
}

impl Switch {
    pub(crate) const KINDS: [u32; 2] = [kind::SWITCH, kind::SWITCH_CPU_WIDE];

    pub(crate) fn of(misc: u16) -> Self {
        match (misc & MISC_SWITCH_OUT, misc & MISC_SWITCH_OUT_PREEMPT) {
            (0, _) => Self::In,
            (_, 0) => Self::Blocked,
            _ => Self::Preempted,
        }
    }
}

/// A record that has its place in time.
#[expect(clippy::large_enum_variant, reason = "nearly every record is a sample")]
pub enum Record<'a> {
    /// A sample.
    Sample {
        /// An index into [`Events::all`](crate::Events::all).
        event: usize,
        /// The header's `misc`, under `CPUMODE_MASK`.
        mode: u16,
        /// Its fields, as far as the stack dump.
        sample: Sample<'a>,
    },
    /// A change to a task or to its memory.
    Change(Change<'a>),
    /// A context switch.
    Switch {
        /// The thread that came or went.
        task: Task,
        /// The CPU, if the record has it.
        cpu: Option<u32>,
        /// Which it did.
        switch: Switch,
    },
    /// One of those that cannot be decoded.
    Damaged,
}

impl<'a> Change<'a> {
    pub(crate) const KINDS: [u32; 6] =
        [kind::MMAP, kind::MMAP2, kind::COMM, kind::FORK, kind::EXIT, kind::KSYMBOL];

    /// Reads a record of the kernel's, unless it is damaged or of another kind.
    pub fn of_record(mut record: Bytes<'a>) -> Option<Self> {
        let (kind, misc, _size) = (record.u32()?, record.u16()?, record.u16()?);
        Self::parse(kind, misc, record).filter(|_| Self::KINDS.contains(&kind))
    }

    pub(crate) fn parse(kind: u32, misc: u16, mut body: Bytes<'a>) -> Option<Self> {
        if kind == kind::KSYMBOL {
            let (start, len, _kind, flags) = (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
            let name = (flags & KSYMBOL_UNREGISTER == 0).then(|| body.c_string());
            return Some(Self::KernelCode { start, len, name });
        }
        if let kind::FORK | kind::EXIT = kind {
            let (pid, parent_pid) = (body.u32()?, body.u32()?);
            let task = Task { pid, tid: body.u32()? };
            let parent = Task { pid: parent_pid, tid: body.u32()? };
            let fork = Self::Fork { task, parent, is_old: misc & MISC_FORK_EXEC != 0 };
            return Some(if kind == kind::FORK { fork } else { Self::Exit(task) });
        }
        let task = Task { pid: body.u32()?, tid: body.u32()? };
        if kind == kind::COMM {
            let is_exec = misc & MISC_COMM_EXEC != 0;
            return Some(Self::Comm { task, name: body.c_string(), is_exec });
        }
        let (start, len, offset) = (body.u64()?, body.u64()?, body.u64()?);
        let (mut build_id, mut inode, mut is_anonymous) = (None, None, false);
        if kind == kind::MMAP2 {
            let mut identity = Bytes::new(body.take(24)?, body.endian);
            let (protection, flags) = (body.u32()?, body.u32()?);
            is_anonymous = flags & MAP_HUGETLB != 0 || protection & PROT_JIT_SYMFILE_MAP != 0;
            if misc & MISC_MMAP_BUILD_ID != 0 {
                let size = identity.take(4)?[0];
                build_id = Some(identity.take(size.into())?).filter(|id| !id.is_empty());
            } else {
                let (major, minor) = (identity.u32()?, identity.u32()?);
                let (number, generation) = (identity.u64()?, identity.u64()?);
                inode = (number != 0).then_some(Inode { major, minor, number, generation });
            }
        }
        let is_code = misc & MISC_MMAP_DATA == 0;
        let path = body.c_string();
        Some(Self::Mmap(Mmap {
            task,
            start,
            len,
            offset,
            path,
            build_id,
            inode,
            is_code,
            is_anonymous,
        }))
    }
}
