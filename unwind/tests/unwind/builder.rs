//! Makes up recordings in pipe form, around one real sample of the x86-64 program.

use object::Object;
use perf_regs_uapi::sample::{self, Layout, context, field, misc};
use perf_regs_uapi::x86::{Reg, X86_64};
use perf_regs_uapi::{Endian, RegMask};

use crate::recording;

pub const PID: u32 = 100;
pub const VDSO: u64 = 0x7fff_0000_0000;

const SAMPLE_TYPE: u64 = field::IDENTIFIER
    | field::IP
    | field::TID
    | field::TIME
    | field::CALLCHAIN
    | field::BRANCH_STACK
    | field::DATA_SRC;

/// The events, by id.
pub const DWARF: u64 = 1;
pub const USER_ONLY: u64 = 2;
pub const LBR: u64 = 3;

/// The flags of a switch record.
pub const SWITCH_IN: u16 = 0;
pub const BLOCKED: u16 = 1 << 13;
pub const PREEMPTED: u16 = 3 << 13;

pub const DUMPS: u64 = field::REGS_USER | field::STACK_USER;

/// Bits among the flags of `perf_event_attr`.
pub mod flag {
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const DEFER_CALLCHAIN: u64 = 1 << 38;
}

/// What sets an event's `perf_event_attr` apart.
#[derive(Clone, Copy, Default)]
pub struct Attr {
    /// Those of its samples, besides [`SAMPLE_TYPE`].
    pub fields: u64,
    pub flags: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub dump_size: u64,
    /// Its `type`.
    pub kind: u32,
    /// 1000 if it is not given.
    pub period: Option<u64>,
}

impl Attr {
    pub fn with(fields: u64) -> Self {
        Self { fields, ..Self::default() }
    }
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..][..8].try_into().unwrap())
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn text(text: &[u8]) -> Vec<u8> {
    let mut padded = text.to_vec();
    padded.resize((text.len() + 1).next_multiple_of(8), 0);
    padded
}

pub fn sized_text(name: &str) -> Vec<u8> {
    let name = text(name.as_bytes());
    [&(name.len() as u32).to_le_bytes()[..], &name].concat()
}

pub fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(8 + body.len()).unwrap();
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes(), body].concat()
}

/// The kind, the end and the body of each record in a little-endian file.
pub fn records(file: &[u8]) -> Vec<(u32, usize, &[u8])> {
    let (mut start, size) = (word(file, 40) as usize, word(file, 48) as usize);
    let (stop, mut records) = (start + size, Vec::new());
    while start < stop {
        let end = start + (word(file, start) >> 48) as usize;
        records.push((word(file, start) as u32, end, &file[start + 8..end]));
        start = end;
    }
    records
}

#[derive(Clone)]
pub struct Sample {
    pub event: u64,
    pub mode: u16,
    pub pid: u32,
    pub tid: u32,
    pub ip: u64,
    pub address: u64,
    pub cpu: u32,
    pub period: u64,
    /// The words of the `READ` field.
    pub read: Vec<u64>,
    pub callchain: Vec<u64>,
    pub calls: Vec<u64>,
    pub branch_counters: Vec<u64>,
    /// The ABI word and the values.
    pub registers: Vec<u64>,
    pub stack: Vec<u8>,
    /// Those that follow the stack.
    pub last_fields: Vec<u64>,
}

impl Sample {
    pub fn register(&mut self, register: Reg) -> &mut u64 {
        let below = X86_64.general.without(RegMask::range(register.number(), 63));
        &mut self.registers[1 + below.len()]
    }
}

pub struct Builder {
    /// The header and the events.
    pub head: Vec<u8>,
    pub records: Vec<u8>,
    /// A sample in the leaf.
    pub leaf: Sample,
    /// The start, length and file offset of the program's code.
    pub code: [u64; 3],
    /// The time of the next record.
    pub time: u64,
    /// The event with id 1 comes first.
    events: Vec<Attr>,
}

impl Builder {
    /// A recording of nothing yet.
    pub fn empty() -> Self {
        let file = recording(crate::X86_64);
        let records = records(&file);
        let layout = Layout {
            sample_type: word(&file, word(&file, 24) as usize + 24),
            regs_user: X86_64.general,
            ..Layout::new(Endian::Little)
        };
        let samples: Vec<_> = records.iter().filter(|record| record.0 == 9).collect();
        let real = sample::Sample::parse(samples[samples.len() / 2].2, &layout).unwrap();
        let ip = real.ip.unwrap();
        let mappings = records.iter().filter(|record| record.0 == 10);
        let mut mappings = mappings.map(|record| [8, 16, 24].map(|offset| word(record.2, offset)));
        let leaf = Sample {
            event: DWARF,
            mode: misc::USER,
            pid: PID,
            tid: PID,
            ip,
            address: 0,
            cpu: 0,
            period: 1000,
            read: vec![],
            callchain: vec![],
            calls: vec![],
            branch_counters: vec![],
            registers: [2].into_iter().chain(real.regs_user.unwrap().iter().map(|r| r.1)).collect(),
            stack: real.stack_user.unwrap().bytes.to_vec(),
            last_fields: vec![0],
        };
        let code = mappings.rfind(|[start, len, _]| (*start..start + len).contains(&ip)).unwrap();

        let head = [*b"PERFILE2", 16u64.to_le_bytes()].concat();
        let mut builder = Self { head, records: vec![], leaf, code, time: 1000, events: vec![] };
        builder.event("cpu-clock", Attr::with(DUMPS));
        builder.event("cycles:u", Attr { flags: flag::EXCLUDE_KERNEL, ..Attr::with(DUMPS) });
        // PERF_SAMPLE_BRANCH_CALL_STACK
        builder.event("branches", Attr { branch_sample_type: 1 << 11, ..Attr::default() });
        builder
    }

    /// Adds an event, and gives its id. An empty name is none.
    pub fn event(&mut self, name: &str, attr: Attr) -> u64 {
        self.events.push(attr);
        let id = self.events.len() as u64;
        let mut all = [0; 13];
        all[..4].copy_from_slice(&[
            pair(attr.kind, 104),
            0,
            attr.period.unwrap_or(1000),
            SAMPLE_TYPE | attr.fields,
        ]);
        all[4..6].copy_from_slice(&[attr.read_format, flag::SAMPLE_ID_ALL | attr.flags]);
        all[9..12].copy_from_slice(&[
            attr.branch_sample_type,
            X86_64.general.bits(),
            attr.dump_size,
        ]);
        all[12] = Reg::Ip.mask().bits();
        self.head.extend(record(64, 0, &[words(&all), words(&[id])].concat()));
        if !name.is_empty() {
            self.name_event(id, name);
        }
        id
    }

    pub fn name_event(&mut self, id: u64, name: &str) {
        self.head.extend(record(78, 0, &[words(&[2, id]), text(name.as_bytes())].concat()));
    }

    /// A recording in which the program has started, as `tiny`.
    pub fn new() -> Self {
        let mut builder = Self::empty();
        builder.note_build_id(&format!("/opt/{}", crate::X86_64));
        builder.comm(PID, b"tiny", true).program(PID).mmap(PID, [VDSO, 4096, 0], b"[vdso]");
        builder
    }

    /// Notes the program's build id for `path`, as perf does when a recording ends.
    pub fn note_build_id(&mut self, path: &str) -> &mut Self {
        let file = std::fs::read(crate::fixtures().join(crate::X86_64)).unwrap();
        let id = object::File::parse(&file[..]).unwrap().build_id().unwrap().unwrap();
        self.note_id(path, id)
    }

    pub fn note_id(&mut self, path: &str, id: &[u8]) -> &mut Self {
        let body = [&PID.to_le_bytes(), id, &[0; 4], &text(path.as_bytes())].concat();
        self.head.extend(record(67, misc::USER, &body));
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        [&self.head[..], &self.records].concat()
    }

    pub fn at(&mut self, time: u64) -> &mut Self {
        self.time = time;
        self
    }

    pub fn raw(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.records.extend(record(kind, misc, body));
        self
    }

    pub fn end_round(&mut self) -> &mut Self {
        self.raw(68, 0, &[])
    }

    /// Adds what a file has in a section of its header.
    pub fn feature(&mut self, number: u64, data: &[u8]) -> &mut Self {
        self.raw(80, 0, &[&words(&[number]), data].concat())
    }

    pub fn machine(&mut self, name: &str) -> &mut Self {
        self.feature(6, &sized_text(name))
    }

    pub fn command_line(&mut self, line: &str) -> &mut Self {
        let words: Vec<_> = line.split(' ').map(sized_text).collect();
        self.feature(11, &[&(words.len() as u32).to_le_bytes()[..], &words.concat()].concat())
    }

    fn timed(&mut self, kind: u32, misc: u16, fields: &[u64], name: &[u8]) -> &mut Self {
        self.time += 1;
        let trailer = words(&[pair(PID, PID), self.time, DWARF]);
        self.raw(kind, misc, &[words(fields), text(name), trailer].concat())
    }

    pub fn comm(&mut self, tid: u32, name: &[u8], is_exec: bool) -> &mut Self {
        self.timed(3, u16::from(is_exec) << 13, &[pair(tid, tid)], name)
    }

    pub fn fork(&mut self, pid: u32, tid: u32) -> &mut Self {
        self.timed(7, 0, &[pair(pid, PID), pair(tid, PID)], b"")
    }

    pub fn exit(&mut self, tid: u32) -> &mut Self {
        self.timed(4, 0, &[pair(tid, 1), pair(tid, 1)], b"")
    }

    /// Adds the record of a context switch, with these flags.
    pub fn switch(&mut self, tid: u32, misc: u16) -> &mut Self {
        self.time += 1;
        self.raw(14, misc, &words(&[pair(PID, tid), self.time, DWARF]))
    }

    pub fn mmap(&mut self, pid: u32, [start, len, offset]: [u64; 3], path: &[u8]) -> &mut Self {
        self.timed(1, misc::USER, &[pair(pid, pid), start, len, offset], path)
    }

    pub fn mmap_data(&mut self, pid: u32, [start, len]: [u64; 2]) -> &mut Self {
        const MMAP_DATA: u16 = 1 << 13;
        self.timed(1, misc::USER | MMAP_DATA, &[pair(pid, pid), start, len, 0], b"//anon")
    }

    pub fn kernel(&mut self, text: u64) -> &mut Self {
        self.timed(1, misc::KERNEL, &[u64::MAX, text, 1 << 20, text], b"[kernel.kallsyms]_text")
    }

    pub fn kernel_module(&mut self, start: u64, len: u64, path: &str) -> &mut Self {
        self.timed(1, misc::KERNEL, &[u64::MAX, start, len, 0], path.as_bytes())
    }

    /// The kernel makes code at `start`, or without a name frees it.
    pub fn kernel_code(&mut self, start: u64, len: u32, name: &str) -> &mut Self {
        let (bpf, is_freed) = (1, u32::from(name.is_empty()));
        self.timed(17, 0, &[start, pair(len, is_freed << 16 | bpf)], name.as_bytes())
    }

    /// Maps code with these protection bits and flags.
    pub fn mmap_with(
        &mut self,
        [start, len]: [u64; 2],
        protection: u32,
        flags: u32,
        path: &[u8],
    ) -> &mut Self {
        self.timed(
            10,
            misc::USER,
            &[pair(PID, PID), start, len, 0, 0, 0, 0, pair(protection, flags)],
            path,
        )
    }

    /// Maps the program with an `MMAP2` record. `identity` is its inode or its build id.
    pub fn program_as(&mut self, path: &str, flags: u16, identity: &[u8]) -> &mut Self {
        let identity = [0, 8, 16].map(|offset| word(identity, offset));
        let fields = [&[pair(PID, PID)], &self.code[..], &identity, &[0]].concat();
        self.timed(10, misc::USER | flags, &fields, path.as_bytes())
    }

    pub fn program(&mut self, pid: u32) -> &mut Self {
        self.mmap(pid, self.code, format!("/opt/{}", crate::X86_64).as_bytes())
    }

    /// Adds the sample in the leaf, as `change` leaves it.
    pub fn sample(&mut self, change: impl FnOnce(&mut Sample)) -> &mut Self {
        let mut s = self.leaf.clone();
        change(&mut s);
        self.time += 1;
        let mut body = words(&[s.event, s.ip, pair(s.pid, s.tid), self.time]);
        let has = |fields| self.events[s.event as usize - 1].fields & fields != 0;
        let optional =
            [(field::ADDR, s.address), (field::CPU, s.cpu.into()), (field::PERIOD, s.period)];
        body.extend(optional.iter().filter(|it| has(it.0)).flat_map(|it| words(&[it.1])));
        body.extend(words(&s.read));
        body.extend(words(&[&[s.callchain.len() as u64], &s.callchain[..]].concat()));
        body.extend(words(&[s.calls.len() as u64]));
        body.extend(s.calls.iter().flat_map(|&from| words(&[from, 0, 0])));
        body.extend(words(&s.branch_counters));
        if has(field::REGS_USER) {
            body.extend(words(&s.registers));
        }
        if has(field::STACK_USER) {
            // With an empty stack the second size is one word too many, as from a stock kernel. It
            // pushes the last field out of the record.
            let size = words(&[s.stack.len() as u64]);
            body.extend([&size[..], &s.stack, &size].concat());
        }
        if !s.stack.is_empty() {
            body.extend(words(&s.last_fields));
        }
        self.raw(9, s.mode, &body)
    }

    /// Adds a sample of `event` with a user call chain, innermost first.
    pub fn chain(&mut self, event: u64, addresses: &[u64]) -> &mut Self {
        let callchain = [&[context::USER], addresses].concat();
        self.sample(|s| (s.event, s.ip, s.callchain) = (event, addresses[0], callchain))
    }

    pub fn leaf(&mut self) -> &mut Self {
        self.sample(|_| {})
    }

    pub fn leaf_of(&mut self, pid: u32, tid: u32) -> &mut Self {
        self.sample(|sample| (sample.pid, sample.tid) = (pid, tid))
    }
}
