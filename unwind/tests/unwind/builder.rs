//! Makes up recordings in pipe form, around one real sample of the x86-64 program.

use perf_regs_uapi::sample::{self, Layout, field, misc};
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

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..][..8].try_into().unwrap())
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn text(text: &[u8]) -> Vec<u8> {
    let mut padded = text.to_vec();
    padded.resize((text.len() + 1).next_multiple_of(8), 0);
    padded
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
    pub callchain: Vec<u64>,
    pub calls: Vec<u64>,
    /// The ABI word and the values.
    pub registers: Vec<u64>,
    pub stack: Vec<u8>,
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
            callchain: vec![],
            calls: vec![],
            registers: [2].into_iter().chain(real.regs_user.unwrap().iter().map(|r| r.1)).collect(),
            stack: real.stack_user.unwrap().bytes.to_vec(),
        };
        let code = mappings.rfind(|[start, len, _]| (*start..start + len).contains(&ip)).unwrap();

        let mut head = [*b"PERFILE2", 16u64.to_le_bytes()].concat();
        for (id, name) in [(DWARF, "cpu-clock"), (USER_ONLY, "cycles:u"), (LBR, "branches")] {
            let dumps = if id == LBR { 0 } else { field::REGS_USER | field::STACK_USER };
            let mut attr = [0; 13];
            attr[..4].copy_from_slice(&[pair(0, 104), 0, 1000, SAMPLE_TYPE | dumps]);
            attr[5] = 1 << 18 | u64::from(id == USER_ONLY) << 5; // sample_id_all, exclude_kernel
            attr[9] = u64::from(id == LBR) << 11; // PERF_SAMPLE_BRANCH_CALL_STACK
            attr[10] = X86_64.general.bits();
            head.extend(record(64, 0, &[words(&attr), words(&[id])].concat()));
            head.extend(record(78, 0, &[words(&[2, id]), text(name.as_bytes())].concat()));
        }
        Self { head, records: vec![], leaf, code, time: 1000 }
    }

    /// A recording in which the program has started, as `tiny`.
    pub fn new() -> Self {
        let mut builder = Self::empty();
        builder.comm(PID, b"tiny", true).program(PID).mmap(PID, [VDSO, 4096, 0], b"[vdso]");
        builder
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

    pub fn machine(&mut self, name: &str) -> &mut Self {
        let name = text(name.as_bytes());
        self.raw(80, 0, &[&words(&[6])[..], &(name.len() as u32).to_le_bytes(), &name].concat())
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

    pub fn mmap(&mut self, pid: u32, [start, len, offset]: [u64; 3], path: &[u8]) -> &mut Self {
        self.timed(1, misc::USER, &[pair(pid, pid), start, len, offset], path)
    }

    pub fn kernel(&mut self, text: u64) -> &mut Self {
        self.timed(1, misc::KERNEL, &[u64::MAX, text, 1 << 20, text], b"[kernel.kallsyms]_text")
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
        body.extend(words(&[&[s.callchain.len() as u64], &s.callchain[..]].concat()));
        body.extend(words(&[s.calls.len() as u64]));
        body.extend(s.calls.iter().flat_map(|&from| words(&[from, 0, 0])));
        if s.event != LBR {
            // With an empty stack the second size is one word too many, as from a stock kernel. It
            // pushes the last field out of the record.
            let size = words(&[s.stack.len() as u64]);
            body.extend([&words(&s.registers)[..], &size, &s.stack, &size].concat());
        }
        if !s.stack.is_empty() {
            body.extend(words(&[0]));
        }
        self.raw(9, s.mode, &body)
    }

    pub fn leaf(&mut self) -> &mut Self {
        self.sample(|_| {})
    }

    pub fn leaf_of(&mut self, pid: u32, tid: u32) -> &mut Self {
        self.sample(|sample| (sample.pid, sample.tid) = (pid, tid))
    }
}
