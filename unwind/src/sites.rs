//! What is known about each code address. Samples return to the same few again and again, so the
//! work of finding a name and a rule is done once.

use std::ops::Range;

use foldhash::HashMap;

use crate::binary::{self, KernelPlace, SourceFrame};
use crate::code::Spot;
use crate::code::UserAbi;
use crate::modules::{Backing, Identity, ModuleId, Modules};
use crate::names::{NameId, Names};
use crate::recording::Recording;
use crate::rule::{PcKind, Rule, Step};
use crate::tasks::Mapping;
use crate::warning::Warning;
use crate::{FrameKind, Stop};

/// More sites than this are forgotten between two samples, and found again as they are needed.
const MAX_SITES: usize = 200_000;

pub type SiteId = u32;

/// How a task came to be at an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arrival {
    Interrupted,
    Return,
    /// A signal handler will return there.
    Sigreturn,
    /// It did not: the address stands for a skidded sample.
    Skid,
}

/// What to look up in debugging information. With neither, none of it is read.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub inlined: bool,
    pub lines: bool,
}

/// A place in the source code.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Line {
    pub file: Option<NameId>,
    pub line: Option<u32>,
}

pub struct Site {
    pub kind: FrameKind,
    pub module: ModuleId,
    /// In the module's file, and inside the current instruction.
    pub offset: u64,
    /// The function's name, or else the module's in brackets.
    pub label: NameId,
    /// From the start of the function, if that is known.
    pub symbol_offset: Option<u64>,
    /// Innermost first.
    pub inlined: Box<[NameId]>,
    lines: Box<[Line]>,
    pub step: Step,
    follows_call: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    offset: u64,
    module: ModuleId,
    arrival: Arrival,
    /// Only one ABI has each pair of register and address size, on one machine.
    sizes: (u8, u8),
}

pub struct Sites {
    pub modules: Modules,
    pub names: Names,
    detail: Detail,
    /// The process of the current sample.
    process: Option<u32>,
    all: Vec<Site>,
    by_key: HashMap<Key, SiteId>,
    /// How many times every [`SiteId`] has been made void.
    pub epoch: u64,
    /// The sites in code made at run time, by process, and the time for which each holds.
    generated: HashMap<(Option<u32>, Key), (SiteId, Range<u64>)>,
}

impl Sites {
    pub fn new(modules: Modules, detail: Detail) -> Self {
        let (names, by_key) = Default::default();
        Self {
            modules,
            names,
            detail,
            process: None,
            all: Vec::new(),
            by_key,
            epoch: 0,
            generated: HashMap::default(),
        }
    }

    #[inline]
    pub fn get(&self, id: SiteId) -> &Site {
        &self.all[id as usize]
    }

    /// The line of each of the site's frames, innermost first: one for each inlined function, then
    /// the function's own. Without [`Detail::inlined`] there is only the innermost line, as in perf.
    /// It is empty without [`Detail::lines`], and where nothing is known.
    pub fn lines(&self, id: SiteId) -> &[Line] {
        &self.get(id).lines
    }

    /// Says whose sample comes next, since code made at run time belongs to one process.
    pub fn set_process(&mut self, pid: Option<u32>) {
        self.process = pid;
    }

    /// Makes every [`SiteId`] void if there are too many.
    pub fn trim(&mut self) {
        if self.all.len() > MAX_SITES {
            self.clear();
        }
    }

    /// Looks up `more` too from now on.
    pub fn add_detail(&mut self, more: Detail) {
        self.detail.inlined |= more.inlined;
        self.detail.lines |= more.lines;
        self.clear();
    }

    fn clear(&mut self) {
        self.all.clear();
        self.by_key.clear();
        self.generated.clear();
        self.epoch += 1;
    }

    /// The site of `address`, which lies in `mapping`.
    #[inline]
    pub fn user(
        &mut self,
        mapping: &Mapping,
        address: u64,
        arrival: Arrival,
        abi: &'static UserAbi,
        recording: &Recording,
    ) -> SiteId {
        let sizes = (abi.register_size(), abi.address_size);
        let key =
            Key { offset: mapping.file_offset(address), module: mapping.module, arrival, sizes };
        if self.modules.get(key.module).backing == Backing::Anonymous {
            return self.generated(key, abi, recording);
        }
        self.lookup(key, |sites, key| sites.examine(key, abi, recording))
    }

    /// A site in code made at run time, whose offset is its address.
    fn generated(&mut self, key: Key, abi: &'static UserAbi, recording: &Recording) -> SiteId {
        if let Some((id, during)) = self.generated.get(&(self.process, key))
            && during.contains(&recording.now())
        {
            return *id;
        }
        let (mut site, mut during) = (self.examine(&key, abi, recording), 0..u64::MAX);
        // After a fork, the code may be listed by the process that mapped it.
        let mapper =
            self.modules.get(key.module).identity.pid.filter(|&it| Some(it) != self.process);
        for pid in self.process.into_iter().chain(mapper) {
            let answer = self.modules.generated_function(pid, site.offset, recording);
            during = during.start.max(answer.during.start)..during.end.min(answer.during.end);
            if let Some((name, offset)) = answer.function {
                (site.label, site.symbol_offset) = (self.names.symbol(name), Some(offset));
                break;
            }
        }
        let id = self.all.len() as SiteId;
        self.all.push(site);
        self.generated.insert((self.process, key), (id, during));
        id
    }

    pub fn kernel(&mut self, address: u64, recording: &Recording) -> SiteId {
        self.lookup(Key::bare(ModuleId::KERNEL, address, Arrival::Interrupted), |sites, key| {
            let KernelPlace { module, function } =
                sites.modules.kernel_function(address, recording);
            let function = function.map(|(name, offset)| (sites.names.symbol(name), offset));
            let identity = module.map(|module| Identity {
                path: module.path.clone(),
                build_id: module.build_id.clone(),
                ..Identity::default()
            });
            let module = identity.map_or(key.module, |identity| sites.modules.intern(identity));
            let mut site =
                Site { kind: FrameKind::Kernel, ..sites.nameless(&Key { module, ..*key }) };
            if let Some((label, offset)) = function {
                (site.label, site.symbol_offset) = (label, Some(offset));
            }
            site
        })
    }

    pub fn unmapped(&mut self, address: u64) -> SiteId {
        self.lookup(Key::bare(ModuleId::UNKNOWN, address, Arrival::Interrupted), Self::nameless)
    }

    pub fn skid(&mut self) -> SiteId {
        self.lookup(Key::bare(ModuleId::UNKNOWN, 0, Arrival::Skid), |sites, key| {
            let label = sites.names.text("[skid]");
            Site { kind: FrameKind::Skid, label, ..sites.nameless(key) }
        })
    }

    /// Whether something can return to the site, which is at `offset`. Without its code, it may.
    pub fn is_return(
        &mut self,
        id: SiteId,
        offset: u64,
        abi: &'static UserAbi,
        recording: &Recording,
    ) -> bool {
        let site = &mut self.all[id as usize];
        *site.follows_call.get_or_insert_with(|| {
            let found = self.modules.find(site.module, abi, recording);
            site.step.is_signal()
                || found.binary.as_ref().is_none_or(|binary| {
                    let address = binary.elf.address_of(offset);
                    address.is_some_and(|at| {
                        Spot::new(abi, binary, at, PcKind::ReturnAddress).can_be_returned_to()
                    })
                })
        })
    }

    #[inline]
    fn lookup(&mut self, key: Key, make: impl FnOnce(&mut Self, &Key) -> Site) -> SiteId {
        self.by_key.get(&key).copied().unwrap_or_else(|| {
            let (id, site) = (self.all.len() as SiteId, make(self, &key));
            self.all.push(site);
            self.by_key.insert(key, id);
            id
        })
    }

    fn nameless(&mut self, key: &Key) -> Site {
        let file = self.modules.get(key.module).name.rsplit('/').next().unwrap_or_default();
        Site {
            kind: FrameKind::User,
            module: key.module,
            offset: key.offset.wrapping_sub((key.arrival == Arrival::Return).into()),
            label: self.names.text(&format!("[{}]", file.trim_matches(['[', ']']))),
            symbol_offset: None,
            inlined: Box::default(),
            lines: Box::default(),
            step: Step::Stop(Stop::Unmapped),
            follows_call: None,
        }
    }

    #[cold]
    fn examine(&mut self, key: &Key, abi: &'static UserAbi, recording: &Recording) -> Site {
        let mut site = self.nameless(key);
        let found = self.modules.find(key.module, abi, recording);
        let module = self.modules.get(key.module);
        let (backing, is_injected) = (module.backing, binary::is_injected(&module.name));
        let name = module.name.clone();
        let other_builds = found.other_builds.iter();
        self.modules
            .warnings
            .extend(other_builds.map(|file| Warning::OtherBuild(file.clone(), name.clone())));
        let spot = found.binary.as_ref().and_then(|binary| {
            Some(Spot::new(
                abi,
                binary,
                binary.elf.address_of(key.offset)?,
                if key.arrival == Arrival::Return {
                    PcKind::ReturnAddress
                } else {
                    PcKind::Interrupted
                },
            ))
        });
        site.step = match (&spot, backing) {
            _ if key.arrival == Arrival::Sigreturn => Step::Signal,
            (Some(spot), _) if is_injected => spot.step_in_generated_code(),
            (Some(spot), _) => spot.step(),
            (_, Backing::Sigpage) => Step::Signal,
            (_, Backing::Anonymous) if abi.has_frame_records => {
                Step::Caller(Rule::frame_record(abi))
            }
            (_, Backing::Anonymous) => Step::Stop(Stop::NoUnwindTable),
            _ if found.is_replaced && found.binary.is_none() => Step::Stop(Stop::BinaryReplaced),
            _ if found.other_builds.is_empty() => Step::Stop(Stop::BinaryNotFound),
            _ => Step::Stop(Stop::WrongBuildId),
        };
        if site.step.is_signal() {
            (site.kind, site.label) = (FrameKind::Sigreturn, self.names.text("[sigreturn]"));
        }
        if let Some(mut spot) = spot {
            site.offset = site.offset.wrapping_sub(spot.mode_bit.into());
            // Nothing called a trampoline, so the byte before it is not its own.
            if site.step.is_signal() || spot.ends_context() {
                spot = Spot::new(abi, spot.binary, spot.pc, PcKind::Interrupted);
            }
            self.name(&mut site, &spot);
        }
        site
    }

    fn name(&mut self, site: &mut Site, spot: &Spot) {
        if let Some(symbol) = spot.symbol {
            site.label = self.names.symbol(spot.name());
            site.symbol_offset = Some(spot.inside() - symbol.start);
        }
        if self.detail.inlined || self.detail.lines {
            self.add_source(site, spot.binary.source_at(spot.inside(), &self.modules.search));
        }
    }

    /// `frames` are the inlined functions, innermost first, and then the function that holds them.
    fn add_source(&mut self, site: &mut Site, mut frames: Vec<SourceFrame>) {
        if !self.detail.inlined {
            frames.truncate(1);
        }
        let Some(outer) = frames.pop() else { return };
        frames.retain(|frame| frame.function.is_some());
        let functions = frames.iter().filter_map(|frame| frame.function.as_ref());
        site.inlined = functions.map(|name| self.names.symbol(name)).collect();
        if self.detail.lines {
            let line = |frame: &SourceFrame| Line {
                file: frame.file.as_ref().map(|file| self.names.text(file)),
                line: frame.line,
            };
            site.lines = frames.iter().chain([&outer]).map(line).collect();
        }
    }
}

impl Key {
    fn bare(module: ModuleId, offset: u64, arrival: Arrival) -> Self {
        Self { offset, module, arrival, sizes: (0, 0) }
    }
}
