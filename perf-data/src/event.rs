//! The recording's events, and which of them a record belongs to.

use foldhash::HashMap;
use perf_regs_uapi::RegMask;
use perf_regs_uapi::sample::{Layout, field};
use perf_regs_uapi::vector::{Request, Selection};

use crate::bytes::Bytes;
use crate::event_name;
use crate::record::{Task, kind};

/// Positions in `perf_event_attr`, and among its bit fields.
const CONFIG: u64 = 8;
const PERIOD: u64 = 16;
const SAMPLE_TYPE: u64 = 24;
const READ_FORMAT: u64 = 32;
const FLAGS: u64 = 40;
const BRANCH_SAMPLE_TYPE: u64 = 72;
const SAMPLE_REGS_USER: u64 = 80;
const SAMPLE_STACK_USER: u64 = 88;
const SAMPLE_REGS_INTR: u64 = 96;
const SAMPLE_MAX_STACK: u64 = 108;
const SIMD_ENABLED: u64 = 144;
const SIMD_PREDICATE_WORDS: u64 = 146;
const SIMD_VECTOR_WORDS: u64 = 148;
const SIMD_PREDICATES_USER: u64 = 156;
const SIMD_VECTORS_USER: u64 = 168;
const INHERIT: u32 = 1;
const EXCLUDE_USER: u32 = 4;
const EXCLUDE_KERNEL: u32 = 5;
const FREQ: u32 = 10;
const ENABLE_ON_EXEC: u32 = 12;
const SAMPLE_ID_ALL: u32 = 18;
const EXCLUDE_CALLCHAIN_USER: u32 = 22;
const CONTEXT_SWITCH: u32 = 26;
const DEFER_CALLCHAIN: u32 = 38;

/// The default of the sysctl `kernel.perf_event_max_stack`.
const DEFAULT_MAX_CHAIN: u16 = 127;

const BRANCH_CALL_STACK: u64 = 1 << 11;
const BRANCH_COUNTERS: u64 = 1 << 19;

/// The fields up to the stack dump. Unwinding needs none of those after it, and stock kernels shift
/// them out of the record when the dump is empty.
const NEEDED: u64 = field::IDENTIFIER | (field::STACK_USER * 2 - 1);

const MAX_EVENTS: usize = 1 << 14;
const MAX_IDS: usize = 1 << 20;

/// What a `perf_event_attr` says.
pub struct Event {
    /// Its name in the recording, or else perf's usual one, or else `TYPE:CONFIG`.
    pub name: String,
    /// `perf_event_attr`'s `type` and `config`.
    pub counter: (u32, u64),
    /// The layout of its samples, as far as the stack dump.
    pub layout: Layout,
    /// All of its `sample_type`.
    pub fields: u64,
    /// The period of every sample, unless the event has a frequency.
    pub period: Option<u64>,
    /// The bytes of stack that it asks for.
    pub dump_size: usize,
    /// The most addresses that the kernel puts in a call chain.
    pub max_chain: usize,
    /// The vector registers that it asks for with the user registers.
    pub vectors: Option<Request>,
    /// It counts only in user space.
    pub excludes_kernel: bool,
    /// It counts for child tasks too.
    pub is_inherited: bool,
    /// It counts for a command that the recorder started, and not for a CPU or a running task.
    pub starts_on_exec: bool,
    /// The user part of a call chain comes in a later record.
    pub defers_chains: bool,
    /// It writes a record at each context switch.
    pub records_switches: bool,
    excludes_user_chains: bool,
    sample_id_all: bool,
}

fn vector_request(attr: Bytes) -> Option<Request> {
    let selection = |bits, words| Some(Selection::new(bits, attr.at(words)?.u16()?));
    attr.at(SIMD_ENABLED)?.u16().filter(|&is_on| is_on != 0)?;
    Some(Request {
        vectors: selection(attr.at(SIMD_VECTORS_USER)?.u64()?, SIMD_VECTOR_WORDS)?,
        predicates: selection(attr.at(SIMD_PREDICATES_USER)?.u32()?.into(), SIMD_PREDICATE_WORDS)?,
    })
}

impl Event {
    /// Reads a `perf_event_attr` of any version: fields that it lacks are 0.
    fn parse(attr: Bytes) -> Option<Self> {
        let word = |offset| attr.at(offset).and_then(|mut bytes| bytes.u64()).unwrap_or(0);
        let flags = attr.at(FLAGS)?.u64()?;
        // Big-endian compilers fill a word with bit fields from the top.
        let flags = match attr.endian {
            perf_regs_uapi::Endian::Little => flags,
            perf_regs_uapi::Endian::Big => flags.reverse_bits(),
        };
        let flag = |bit: u32| flags >> bit & 1 != 0;
        let counter = (attr.at(0)?.u32()?, word(CONFIG));
        let dump_size = attr.at(SAMPLE_STACK_USER).and_then(|mut bytes| bytes.u32());
        let max_chain = attr.at(SAMPLE_MAX_STACK).and_then(|mut bytes| bytes.u16());
        Some(Self {
            name: event_name::of_counter(counter, flag(EXCLUDE_USER), flag(EXCLUDE_KERNEL)),
            counter,
            layout: Layout {
                sample_type: word(SAMPLE_TYPE) & NEEDED,
                read_format: word(READ_FORMAT),
                branch_sample_type: word(BRANCH_SAMPLE_TYPE),
                regs_user: RegMask::from_bits(word(SAMPLE_REGS_USER)),
                regs_intr: RegMask::from_bits(word(SAMPLE_REGS_INTR)),
                ..Layout::new(attr.endian)
            },
            fields: word(SAMPLE_TYPE),
            period: (!flag(FREQ)).then(|| word(PERIOD)),
            dump_size: dump_size.unwrap_or(0) as usize,
            max_chain: max_chain.filter(|&max| max != 0).unwrap_or(DEFAULT_MAX_CHAIN).into(),
            vectors: vector_request(attr),
            excludes_kernel: flag(EXCLUDE_KERNEL),
            is_inherited: flag(INHERIT),
            starts_on_exec: flag(ENABLE_ON_EXEC),
            defers_chains: flag(DEFER_CALLCHAIN),
            records_switches: flag(CONTEXT_SWITCH),
            excludes_user_chains: flag(EXCLUDE_CALLCHAIN_USER),
            sample_id_all: flag(SAMPLE_ID_ALL),
        })
    }

    /// Whether its samples have user registers and a copy of the stack.
    pub fn has_stack_dumps(&self) -> bool {
        self.count(field::REGS_USER | field::STACK_USER) == 2
    }

    /// Whether they have user registers.
    pub fn has_user_registers(&self) -> bool {
        self.count(field::REGS_USER) == 1
    }

    /// Whether their branch records are the calls that have not returned.
    pub fn has_lbr_call_stacks(&self) -> bool {
        self.count(field::BRANCH_STACK) == 1
            && self.layout.branch_sample_type & BRANCH_CALL_STACK != 0
    }

    /// Whether their call chains go on in user space.
    pub fn has_user_chains(&self) -> bool {
        self.count(field::CALLCHAIN) == 1 && !self.excludes_user_chains
    }

    /// Whether its samples can have callers, in any form.
    pub fn has_stacks(&self) -> bool {
        let dumps = self.count(field::REGS_USER | field::STACK_USER);
        let has_only_kernel_chains = self.count(field::CALLCHAIN) == 1 && dumps == 0;
        self.has_stack_dumps()
            || self.has_lbr_call_stacks()
            || self.has_user_chains()
            || has_only_kernel_chains
    }

    /// Whether its samples are taken as a thread leaves a CPU.
    pub fn samples_switches(&self) -> bool {
        self.counter == event_name::CONTEXT_SWITCHES
            || event_name::answers_to(&self.name, "sched:sched_switch")
    }

    /// Whether its samples tell where threads run: they are not of switches or of probes, and it
    /// is no mere carrier of records.
    pub fn measures_running(&self) -> bool {
        !self.samples_switches() && !self.is_probe() && !event_name::answers_to(&self.name, "dummy")
    }

    /// Whether it samples chosen instructions, as a tracepoint or a breakpoint does, and is no
    /// counter.
    pub fn is_probe(&self) -> bool {
        const TRACEPOINT: u32 = 2;
        const BREAKPOINT: u32 = 5;
        matches!(self.counter.0, TRACEPOINT | BREAKPOINT) || self.name.starts_with("uprobe/")
    }

    /// The thread that a record from the kernel was written for.
    pub(crate) fn task(&self, kind: u32, body: Bytes) -> Option<Task> {
        let before = field::IDENTIFIER | field::IP;
        let after = field::TIME | field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;
        let mut ids = self.peek(kind, body, field::TID, before, after)?;
        Some(Task { pid: ids.u32()?, tid: ids.u32()? })
    }

    /// The CPU that wrote a switch record.
    pub(crate) fn cpu_of_switch(&self, body: Bytes) -> Option<u32> {
        self.peek(kind::SWITCH, body, field::CPU, 0, field::IDENTIFIER)?.u32()
    }

    /// The time of a record from the kernel.
    pub(crate) fn time(&self, kind: u32, body: Bytes) -> Option<u64> {
        let before = field::IDENTIFIER | field::IP | field::TID;
        let after = field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;
        self.peek(kind, body, field::TIME, before, after)?.u64()
    }

    fn id(&self, kind: u32, body: Bytes) -> Option<u64> {
        let before = field::IP | field::TID | field::TIME | field::ADDR;
        self.peek(kind, body, field::IDENTIFIER, 0, 0)
            .or_else(|| self.peek(kind, body, field::ID, before, field::STREAM_ID | field::CPU))?
            .u64()
    }

    /// Finds the field that comes behind `before` in a sample, and in front of `after` at the end
    /// of any other record.
    fn peek<'a>(
        &self,
        kind: u32,
        body: Bytes<'a>,
        wanted: u64,
        before: u64,
        after: u64,
    ) -> Option<Bytes<'a>> {
        let offset = match kind {
            _ if self.count(wanted) == 0 => return None,
            kind::SAMPLE => 8 * self.count(before),
            _ if !self.sample_id_all => return None,
            _ => (body.rest.len() as u64).checked_sub(8 * self.count(wanted | after))?,
        };
        body.at(offset)
    }

    fn count(&self, fields: u64) -> u64 {
        (self.layout.sample_type & fields).count_ones().into()
    }
}

/// A recording's events.
#[derive(Default)]
pub struct Events {
    /// In the recording's order.
    pub all: Vec<Event>,
    by_id: HashMap<u64, usize>,
    /// Whether any reads counters in its samples, or defers call chains. Few recordings do.
    pub(crate) has_linked_records: bool,
}

impl Events {
    /// Adds an event from its `perf_event_attr` and its list of ids.
    pub(crate) fn add(&mut self, attr: Bytes, mut ids: Bytes) -> Option<()> {
        if self.all.len() == MAX_EVENTS || self.by_id.len() + ids.rest.len() / 8 > MAX_IDS {
            return None;
        }
        let event = Event::parse(attr)?;
        self.has_linked_records |= event.defers_chains || event.count(field::READ) == 1;
        self.all.push(event);
        while let Some(id) = ids.u64() {
            self.by_id.insert(id, self.all.len() - 1);
        }
        Some(())
    }

    /// Gives one more id to the event at `index`.
    pub(crate) fn add_id(&mut self, index: usize, id: u64) -> Option<()> {
        (index < self.all.len() && self.by_id.len() < MAX_IDS)
            .then(|| _ = self.by_id.insert(id, index))
    }

    /// Notes that `count` events from `leader` on are a group. If one of them asks for counters in
    /// its branch records, the kernel writes them for all.
    pub(crate) fn add_group(&mut self, leader: usize, count: usize) -> Option<()> {
        let members = self.all.get_mut(leader..)?.get_mut(..count)?;
        let asked = members.iter().fold(0, |all, event| all | event.layout.branch_sample_type);
        for event in members {
            event.layout.branch_sample_type |= asked & BRANCH_COUNTERS;
        }
        Some(())
    }

    pub(crate) fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    pub(crate) fn rename(&mut self, id: u64, name: String) {
        if let Some(&index) = self.by_id.get(&id) {
            self.all[index].name = name;
        }
    }

    /// The index of a record's event. All events keep their id in the same place, and the records
    /// that perf makes up itself have id 0 and the first event's layout.
    pub(crate) fn index_of(&self, kind: u32, body: Bytes) -> Option<usize> {
        match self.all.first()?.id(kind, body) {
            Some(id) if id != 0 && self.all.len() > 1 => self.with_id(id),
            _ => Some(0),
        }
    }
}
