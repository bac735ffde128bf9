//! What a recording says about its machine, events and binaries. A file has it in sections of its
//! own, a pipe in records.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use crate::bytes::Bytes;
use crate::event::Events;
use crate::listed::{self, ListedSymbols};
use crate::record::{Mmap, kind};
use crate::simpleperf;

/// `HEADER_*` without the prefix.
pub mod feature {
    pub const TRACING_DATA: u64 = 1;
    pub const BUILD_ID: u64 = 2;
    pub const HOSTNAME: u64 = 3;
    pub const OSRELEASE: u64 = 4;
    pub const VERSION: u64 = 5;
    pub const ARCH: u64 = 6;
    pub const NRCPUS: u64 = 7;
    pub const CMDLINE: u64 = 11;
    pub const EVENT_DESC: u64 = 12;
    pub const GROUP_DESC: u64 = 17;
    pub const SAMPLE_TIME: u64 = 21;
    pub const DIR_FORMAT: u64 = 24;
    pub const CLOCK_DATA: u64 = 29;
    pub const SIMPLEPERF_FILE: u64 = 128;
    pub const SIMPLEPERF_META_INFO: u64 = 129;
    pub const SIMPLEPERF_FILE2: u64 = 132;
    /// Our own. Other readers pass over a feature that they do not know.
    pub const DROPPED_WORD: u64 = 200;

    /// Those that [`Metadata`](super::Metadata) reads.
    pub const USED: [u64; 13] = [
        BUILD_ID,
        HOSTNAME,
        OSRELEASE,
        ARCH,
        CMDLINE,
        EVENT_DESC,
        GROUP_DESC,
        SAMPLE_TIME,
        CLOCK_DATA,
        SIMPLEPERF_FILE,
        SIMPLEPERF_META_INFO,
        SIMPLEPERF_FILE2,
        DROPPED_WORD,
    ];
}

/// The name of the kernel's own mapping.
pub const KERNEL: &[u8] = b"[kernel.kallsyms]";

pub(crate) const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
const EVENT_UPDATE_NAME: u64 = 2;
/// `PERF_ATTR_SIZE_VER0`, for which an old perf writes 0.
const FIRST_ATTR_SIZE: u32 = 64;
const MAX_KERNEL_MODULES: usize = 1 << 14;

/// A loadable module of the recorded kernel.
pub struct KernelModule {
    /// Where it was loaded.
    pub addresses: Range<u64>,
    /// The path of its `.ko` file, or its name in brackets if perf did not find that.
    pub path: Box<[u8]>,
    /// Set if the mapping's own record has it. Otherwise see [`Metadata::build_ids`].
    pub build_id: Option<Box<[u8]>>,
}

impl KernelModule {
    /// Whether its code has `address`. perf also lists things that are no modules, and those
    /// whose address it may not read at 0.
    pub fn contains(&self, address: u64) -> bool {
        self.addresses.contains(&address) && self.addresses.start != 0 && self.name().is_some()
    }

    /// Its name as kallsyms has it: `snd_pcm` for `/lib/modules/.../snd-pcm.ko.xz` and for
    /// `[snd_pcm]`.
    pub fn name(&self) -> Option<String> {
        let file = str::from_utf8(&self.path).ok()?.rsplit('/').next()?;
        let bracketed = file.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        Some(bracketed.or(file.rsplit_once(".ko").map(|(stem, _)| stem))?.replace('-', "_"))
    }
}

/// One moment, on the wall clock and on the clock of the records.
#[derive(Clone, Copy)]
pub struct Clock {
    wall_ns: u64,
    recorded_ns: u64,
}

impl Clock {
    /// The date of a record's timestamp.
    pub fn date(self, timestamp: u64) -> SystemTime {
        let since_1970 = self.wall_ns.wrapping_add(timestamp.wrapping_sub(self.recorded_ns));
        SystemTime::UNIX_EPOCH + Duration::from_nanos(since_1970)
    }
}

/// What a recording says about its machine, events and binaries.
#[derive(Default)]
pub struct Metadata {
    /// What was sampled.
    pub events: Events,
    /// The recorder's own command line.
    pub command_line: Vec<String>,
    /// The timestamps of the first and the last sample. A pipe does not have them.
    pub sample_times: Option<(u64, u64)>,
    /// The recorder was Android's simpleperf, and not perf.
    pub is_simpleperf: bool,
    /// The value that stands for each register and each word of a stack that the recorder's sieve
    /// dropped. No register but the pc and the stack pointer has it otherwise.
    pub dropped_word: Option<u64>,
    /// `uname -n`.
    pub hostname: Option<String>,
    /// When the file was last written, if it was opened by its path. The recording is no newer.
    pub written: Option<SystemTime>,
    /// Only `perf record -k` notes it.
    pub clock: Option<Clock>,
    /// `uname -m`.
    pub machine: Option<String>,
    /// `uname -r`.
    pub release: Option<String>,
    /// By path. perf keeps the first 20 bytes of an id.
    pub build_ids: HashMap<Box<[u8]>, Box<[u8]>>,
    /// By path. Only simpleperf stores them.
    pub symbols: HashMap<Box<[u8]>, ListedSymbols>,
    /// A kernel symbol, and its address in the recorded boot.
    pub kernel_anchor: (Box<[u8]>, u64),
    /// The addresses of the kernel's own code in the recorded boot.
    pub kernel_text: Option<Range<u64>>,
    /// The modules that were loaded when the recording began.
    pub kernel_modules: Vec<KernelModule>,
}

impl Metadata {
    /// The build id of the recorded kernel.
    pub fn kernel_build_id(&self) -> Option<&[u8]> {
        self.build_ids.get(KERNEL).map(|id| &id[..])
    }

    /// Takes a mapping of the kernel or of one of its modules.
    pub(crate) fn add_kernel(&mut self, mmap: &Mmap) {
        let addresses = mmap.start..mmap.start.saturating_add(mmap.len);
        // perf ends the name of the kernel's mapping with a symbol, whose address is in `offset`.
        if let Some(symbol) = mmap.path.strip_prefix(KERNEL) {
            self.kernel_anchor = (symbol.into(), mmap.offset);
            self.kernel_text = Some(addresses);
            self.build_ids.extend(mmap.build_id.map(|id| (KERNEL.into(), id.into())));
        } else if self.kernel_modules.len() < MAX_KERNEL_MODULES {
            let (path, build_id) = (mmap.path.into(), mmap.build_id.map(Box::from));
            self.kernel_modules.push(KernelModule { addresses, path, build_id });
        }
    }

    /// Takes what a record of the perf tool's has to say. `None` if it is damaged.
    pub(crate) fn add_record(&mut self, kind: u32, misc: u16, mut body: Bytes) -> Option<()> {
        match kind {
            kind::ATTR => {
                let size = body.at(4)?.u32()?.max(FIRST_ATTR_SIZE);
                let attr = Bytes::new(body.take(size as usize)?, body.endian);
                self.events.add(attr, body)?;
            }
            kind::BUILD_ID => self.add_build_id(misc, body)?,
            kind::SIMPLEPERF_EVENT_ID => simpleperf::add_event_ids(body, &mut self.events)?,
            kind::FEATURE => self.add_feature(body.u64()?, body)?,
            kind::EVENT_UPDATE if body.u64()? == EVENT_UPDATE_NAME => {
                self.events.rename(body.u64()?, text(body));
            }
            _ => {}
        }
        Some(())
    }

    /// Takes a feature section. `None` if it is damaged.
    pub(crate) fn add_feature(&mut self, feature: u64, mut data: Bytes) -> Option<()> {
        match feature {
            feature::BUILD_ID => {
                while !data.rest.is_empty() {
                    let (_kind, misc, size) = (data.u32()?, data.u16()?, data.u16()?);
                    let body = data.take(usize::from(size).checked_sub(8)?)?;
                    self.add_build_id(misc, Bytes::new(body, data.endian))?;
                }
            }
            feature::HOSTNAME => self.hostname = Some(sized_text(&mut data)?),
            feature::CMDLINE => {
                let words = (0..data.u32()?).map(|_| sized_text(&mut data));
                self.command_line = words.collect::<Option<_>>()?;
                let recorder = self.command_line.first().and_then(|path| path.rsplit('/').next());
                self.is_simpleperf |= recorder.is_some_and(|name| name.starts_with("simpleperf"));
            }
            feature::GROUP_DESC => {
                for _ in 0..data.u32()? {
                    let _name = sized_text(&mut data)?;
                    self.events.add_group(data.u32()? as usize, data.u32()? as usize)?;
                }
            }
            feature::SAMPLE_TIME => {
                let times = (data.u64()?, data.u64()?);
                self.sample_times = Some(times).filter(|&(first, last)| 0 < first && first <= last);
            }
            feature::SIMPLEPERF_META_INFO => {
                self.is_simpleperf = true;
                simpleperf::name_events(data.rest, &mut self.events);
            }
            feature::SIMPLEPERF_FILE => listed::add(data, false, &mut self.symbols)?,
            feature::SIMPLEPERF_FILE2 => listed::add(data, true, &mut self.symbols)?,
            feature::CLOCK_DATA => {
                let (_version, _clock_id) = (data.u32()?, data.u32()?);
                self.clock = Some(Clock { wall_ns: data.u64()?, recorded_ns: data.u64()? });
            }
            feature::DROPPED_WORD => self.dropped_word = Some(data.u64()?),
            feature::OSRELEASE => self.release = Some(sized_text(&mut data)?),
            feature::ARCH => self.machine = Some(sized_text(&mut data)?),
            feature::EVENT_DESC => {
                let (count, attr_size) = (data.u32()?, data.u32()?);
                for index in 0..count as usize {
                    data.take(attr_size as usize)?;
                    let (ids, name) = (data.u32()?, sized_text(&mut data)?);
                    data = data.at(8 * u64::from(ids))?;
                    self.events.all.get_mut(index)?.name = name;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add_build_id(&mut self, misc: u16, mut body: Bytes) -> Option<()> {
        let (_pid, field) = (body.u32()?, body.take(24)?);
        let size = if misc & MISC_BUILD_ID_SIZE != 0 { field[20].into() } else { 20 };
        let id = field[..20].get(..size)?;
        if id.iter().any(|&byte| byte != 0) {
            self.build_ids.insert(body.c_string().into(), id.into());
        }
        Some(())
    }
}

fn text(bytes: Bytes) -> String {
    String::from_utf8_lossy(bytes.c_string()).into_owned()
}

fn sized_text(data: &mut Bytes) -> Option<String> {
    let size = data.u32()?;
    Some(text(Bytes::new(data.take(size as usize)?, data.endian)))
}
