//! What is known about each code address. Samples return to the same few again and again, so the
//! work of finding a name and a rule is done once.

mod frame_kind;
mod generated;
mod names;
mod source;

use std::mem;
use std::ops::Range;

use foldhash::HashMap;
use perf_regs_perf_data::Recording;

pub use self::frame_kind::FrameKind;
pub use self::names::{NameId, Names};
use self::source::Source;
pub use self::source::{Declaration, Detail};
use crate::Stop;
use crate::binary;
use crate::process::{Backing, Mapping, ModuleId, Modules, Space};
use crate::rule::{PcKind, Rule, Spot, Step, UnwindAbi};
use crate::schedule::State;
use crate::walk::{Arrival, Link, LocationId, Locator};
use crate::warning::Warning;

/// More locations than this are forgotten between two samples, and found again as they are needed.
const MAX_LOCATIONS: usize = 200_000;
/// After this many kernel frames, their names are waited for. Until then, two stacks that differ
/// only in a place within a kernel function each take memory.
const MAX_LATE_FRAMES: usize = 100_000;

/// Kernel frames that get their names later, since the kernel's symbols are still being read.
#[derive(Default)]
struct Late {
    frames: usize,
    /// Each address, and the label that stands for its function.
    labels: Vec<(u64, NameId)>,
}

pub struct Location {
    pub kind: FrameKind,
    pub module: ModuleId,
    /// In the module's file, and inside the current instruction.
    pub offset: u64,
    /// The function's name, or else the module's in brackets, with the function's address if known.
    pub label: NameId,
    /// From the start of the function, if that is known.
    pub symbol_offset: Option<u64>,
    pub source: Source,
    pub step: Step,
    /// The four bytes at an interrupted pc, if they are asked for and its binary was found.
    pub instruction: Option<u32>,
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

/// A process, an address in it, and the place of that in its module.
type InProcess = (Option<u32>, u64, Key);

pub struct Locations {
    pub modules: Modules,
    pub names: Names,
    /// The binaries that have functions without a name, since they are stripped.
    pub stripped: Vec<ModuleId>,
    detail: Detail,
    late: Option<Late>,
    /// The process of the current sample.
    process: Option<u32>,
    /// Whether its runtime lists any code, once that has been asked.
    has_list: Option<bool>,
    all: Vec<Location>,
    /// How many outlasted the last [`Self::trim`].
    kept: usize,
    by_key: HashMap<Key, LocationId>,
    /// How many times every [`LocationId`] has been made void.
    pub epoch: u64,
    /// The locations in code made at run time, and the time for which each holds.
    generated: HashMap<InProcess, (LocationId, Range<u64>)>,
}

impl Locations {
    pub fn new(modules: Modules, detail: Detail) -> Self {
        let (names, by_key) = Default::default();
        Self {
            modules,
            names,
            detail,
            late: None,
            process: None,
            has_list: None,
            stripped: Vec::new(),
            all: Vec::new(),
            kept: 0,
            by_key,
            epoch: 0,
            generated: HashMap::default(),
        }
    }

    #[inline]
    pub fn get(&self, id: LocationId) -> &Location {
        &self.all[id as usize]
    }

    /// Says whose sample comes next, since code made at run time belongs to one process.
    pub fn set_process(&mut self, pid: Option<u32>) {
        (self.process, self.has_list) = (pid, None);
    }

    /// If there are too many, makes every [`LocationId`] void but those of `kept`, which it
    /// renumbers.
    pub fn trim<'a>(&mut self, kept: impl Iterator<Item = &'a mut Link>, recording: &Recording) {
        let is_too_late = self.late.as_ref().is_some_and(|late| late.frames > MAX_LATE_FRAMES);
        if is_too_late || self.all.len() > self.kept + MAX_LOCATIONS {
            self.finish_names(recording);
            let mut old: Vec<_> = self.all.drain(..).map(Ok).collect();
            self.clear();
            for link in kept {
                let (slot, id) = (&mut old[link.location as usize], self.all.len() as LocationId);
                link.location = slot.as_ref().err().copied().unwrap_or(id);
                self.all.extend(mem::replace(slot, Err(link.location)));
            }
            self.kept = self.all.len();
        }
    }

    /// The location that stands for what a thread is doing.
    pub fn state(&mut self, state: State) -> LocationId {
        self.mark(1 + state as u64, FrameKind::State, state.name())
    }

    /// The function or the variable that `address` points into, and the offset in it.
    pub fn object_at(
        &mut self,
        space: &Space,
        address: u64,
        abi: &'static UnwindAbi,
        recording: &Recording,
    ) -> Option<(NameId, u64)> {
        // Only code is known to be mapped, but a binary's data keeps its distance from that.
        space.around(address).into_iter().flatten().find_map(|mapping| {
            let found = self.modules.find(mapping.module, abi, recording);
            let binary = found.binary.as_ref()?;
            let linked =
                binary.elf.address_of_code(mapping.offset..mapping.file_offset(mapping.end))?;
            let (name, offset) =
                binary.object_at(address.wrapping_sub(mapping.start).wrapping_add(linked))?;
            Some((self.names.symbol(name), offset))
        })
    }

    /// Looks up `more` too from now on.
    pub fn add_detail(&mut self, more: Detail) {
        self.detail.inlined |= more.inlined;
        self.detail.lines |= more.lines;
        self.detail.declarations |= more.declarations;
        self.detail.instructions |= more.instructions;
        self.clear();
    }

    /// Lets the labels of kernel frames have their true text only after [`Self::finish_names`]. One
    /// function may then have several.
    pub fn allow_late_names(&mut self) {
        self.late = (!self.detail.inlined && !self.detail.lines).then(Late::default);
    }

    pub fn finish_names(&mut self, recording: &Recording) {
        for (address, label) in self.late.take().into_iter().flat_map(|late| late.labels) {
            if let Some((name, _)) = self.modules.kernel_function(address, recording) {
                let name = self.names.symbol(name);
                self.names.all[label as usize] = self.names.get(name).into();
            }
        }
        self.modules.note_warnings();
    }

    fn clear(&mut self) {
        self.all.clear();
        self.by_key.clear();
        self.generated.clear();
        self.epoch += 1;
    }

    /// The location of `address`, which lies in `mapping`.
    #[inline]
    fn user(
        &mut self,
        mapping: &Mapping,
        address: u64,
        arrival: Arrival,
        abi: &'static UnwindAbi,
        recording: &Recording,
    ) -> LocationId {
        let sizes = (abi.register_size(), abi.address_size);
        let key =
            Key { offset: mapping.file_offset(address), module: mapping.module, arrival, sizes };
        if mapping.backing != Backing::Anonymous {
            let id = self.lookup(key, |locations, key| locations.examine(key, abi, recording));
            // V8 keeps generated code in its own binary too, where no table covers it.
            let step = &self.get(id).step;
            let has_no_table =
                step.is_inferred() || matches!(step, Step::Stop(Stop::NoUnwindTable));
            if !(has_no_table && self.is_listed(address, arrival, recording)) {
                return id;
            }
        }
        self.generated(key, address, abi, recording)
    }

    fn kernel(&mut self, address: u64, arrival: Arrival, recording: &Recording) -> LocationId {
        if let Some((module, offset)) = self.modules.kernel_code(address) {
            return self.lookup(
                Key::bare(module, offset, Arrival::Interrupted),
                |locations, key| {
                    let label = locations.names.text(&locations.modules.get(module).name);
                    Location {
                        kind: FrameKind::Kernel,
                        label,
                        symbol_offset: Some(offset),
                        ..locations.nameless(key)
                    }
                },
            );
        }
        self.late.iter_mut().for_each(|late| late.frames += 1);
        self.lookup(Key::bare(ModuleId::KERNEL, address, arrival), |locations, _| {
            let module = locations.modules.add_kernel(address, &recording.metadata);
            let mut location = Location {
                kind: FrameKind::Kernel,
                ..locations.nameless(&Key::bare(module, address, Arrival::Interrupted))
            };
            if let Some(late) = &mut locations.late {
                locations.modules.prepare_kernel(recording);
                location.label = locations.names.copy(location.label);
                late.labels.push((address, location.label));
            } else if let Some((name, offset)) =
                locations.modules.kernel_function(address, recording)
            {
                (location.label, location.symbol_offset) =
                    (locations.names.symbol(name), Some(offset));
            }
            if module == ModuleId::KERNEL && (locations.detail.inlined || locations.detail.lines) {
                let inside = address.wrapping_sub((arrival == Arrival::Return).into());
                let frames = locations.modules.kernel_source(inside, recording);
                location.source = Source::new(frames, locations.detail, &mut locations.names);
            }
            locations.modules.note_warnings();
            location
        })
    }

    fn unmapped(&mut self, address: u64) -> LocationId {
        self.lookup(Key::bare(ModuleId::UNKNOWN, address, Arrival::Interrupted), Self::nameless)
    }

    /// A frame that is no function. Each `name` has a `number` of its own.
    fn mark(&mut self, number: u64, kind: FrameKind, name: &str) -> LocationId {
        self.lookup(Key::bare(ModuleId::UNKNOWN, number, Arrival::Nowhere), |locations, key| {
            let label = locations.names.bracketed(name);
            Location { kind, label, offset: 0, ..locations.nameless(key) }
        })
    }

    /// Whether something can return to the location, which is at `offset`. Without its code, it
    /// may.
    fn is_return(
        &mut self,
        id: LocationId,
        offset: u64,
        abi: &'static UnwindAbi,
        recording: &Recording,
    ) -> bool {
        let location = &mut self.all[id as usize];
        *location.follows_call.get_or_insert_with(|| {
            let found = self.modules.find(location.module, abi, recording);
            location.step.is_signal()
                || found.binary.as_ref().is_none_or(|binary| {
                    let address = binary.elf.address_of(offset);
                    address.is_some_and(|at| {
                        Spot::new(abi, binary, at, PcKind::ReturnAddress).can_be_returned_to()
                    })
                })
        })
    }

    #[inline]
    fn lookup(&mut self, key: Key, make: impl FnOnce(&mut Self, &Key) -> Location) -> LocationId {
        self.by_key.get(&key).copied().unwrap_or_else(|| {
            let (id, location) = (self.all.len() as LocationId, make(self, &key));
            self.all.push(location);
            self.by_key.insert(key, id);
            id
        })
    }

    fn nameless(&mut self, key: &Key) -> Location {
        Location {
            kind: FrameKind::User,
            module: key.module,
            offset: key.offset.wrapping_sub((key.arrival == Arrival::Return).into()),
            label: self.names.bracketed(self.modules.get(key.module).short_name()),
            symbol_offset: None,
            source: Source::default(),
            step: Step::Stop(Stop::Unmapped),
            instruction: None,
            follows_call: None,
        }
    }

    #[cold]
    fn examine(&mut self, key: &Key, abi: &'static UnwindAbi, recording: &Recording) -> Location {
        let found = self.modules.find(key.module, abi, recording);
        let mut location = self.nameless(key);
        let module = self.modules.get(key.module);
        let (backing, is_injected) = (module.backing, binary::is_injected(&module.name));
        let name = module.name.clone();
        let other_builds = found.other_builds.iter();
        self.modules
            .warnings
            .extend(other_builds.map(|file| Warning::OtherBuild(file.clone(), name.clone())));
        let spot = found.binary.as_ref().and_then(|binary| {
            Some(Spot::new(abi, binary, binary.elf.address_of(key.offset)?, key.pc_kind()))
        });
        let has_no_tables = backing == Backing::Anonymous || found.is_foreign;
        location.step = match (&spot, backing) {
            _ if key.arrival == Arrival::Sigreturn => Step::Signal,
            (Some(spot), _) if is_injected => spot.step_in_generated_code(),
            (Some(spot), _) => spot.step(),
            (_, Backing::Sigpage) => Step::Signal,
            _ if has_no_tables && abi.has_frame_records => Step::Caller(Rule::frame_record(abi)),
            _ if has_no_tables => Step::Stop(Stop::NoUnwindTable),
            _ if found.is_replaced && found.binary.is_none() => Step::Stop(Stop::BinaryReplaced),
            _ if found.other_builds.is_empty() => Step::Stop(Stop::BinaryNotFound),
            _ => Step::Stop(Stop::WrongBuildId),
        };
        if location.step.is_signal() {
            (location.kind, location.label) =
                (FrameKind::Sigreturn, self.names.text("[sigreturn]"));
        }
        if let Some(mut spot) = spot {
            if self.detail.instructions && key.arrival == Arrival::Interrupted {
                location.instruction = spot.binary.u32(spot.pc);
            }
            location.offset = location.offset.wrapping_sub(spot.mode_bit.into());
            // Nothing called a trampoline, so the byte before it is not its own.
            if location.step.is_signal() || spot.ends_context() {
                spot = Spot::new(abi, spot.binary, spot.pc, PcKind::Interrupted);
            }
            self.name(&mut location, Some(&spot), recording);
        } else {
            self.name(&mut location, None, recording);
        }
        self.modules.note_warnings();
        location
    }

    /// Gives a location its function and its lines. It has a `spot` if its binary was found.
    fn name(&mut self, location: &mut Location, spot: Option<&Spot>, recording: &Recording) {
        let module = self.modules.get(location.module);
        let own = spot.and_then(|spot| Some((spot.name(), spot.inside() - spot.symbol?.start)));
        let function = own.or_else(|| module.listed_function(location.offset, &recording.metadata));
        if let Some((name, offset)) = function {
            (location.label, location.symbol_offset) = (self.names.symbol(name), Some(offset));
        }
        let Some(spot) = spot else { return };
        if function.is_none() && location.kind == FrameKind::User && !spot.is_in_plt() {
            if let Some(start) = spot.nameless_start() {
                location.label = self.names.text(&format!("[{}+{start:#x}]", module.short_name()));
            }
            let is_new =
                module.backing == Backing::File && !self.stripped.contains(&location.module);
            self.stripped
                .extend(Some(location.module).filter(|_| is_new && spot.binary.is_stripped()));
        }
        if self.detail.inlined || self.detail.lines {
            location.source =
                Source::new(spot.binary.source_at(spot.inside()), self.detail, &mut self.names);
        }
        if self.detail.declarations {
            let built =
                spot.binary.elf.path().and_then(|path| path.metadata().ok()?.modified().ok());
            location.source.declare(function.map(|(name, _)| name), built, &mut self.names);
        }
    }
}

/// Answers a walk, and reads whatever files that takes.
pub struct Lookup<'a> {
    pub locations: &'a mut Locations,
    pub recording: &'a Recording,
}

impl Locator for Lookup<'_> {
    #[inline]
    fn user(
        &mut self,
        mapping: &Mapping,
        address: u64,
        arrival: Arrival,
        abi: &'static UnwindAbi,
    ) -> LocationId {
        self.locations.user(mapping, address, arrival, abi, self.recording)
    }

    fn kernel(&mut self, address: u64, arrival: Arrival) -> LocationId {
        self.locations.kernel(address, arrival, self.recording)
    }

    fn unmapped(&mut self, address: u64) -> LocationId {
        self.locations.unmapped(address)
    }

    fn skid(&mut self) -> LocationId {
        self.locations.mark(0, FrameKind::Skid, "skid")
    }

    #[inline]
    fn step(&self, id: LocationId) -> &Step {
        &self.locations.get(id).step
    }

    fn is_same_function(&self, a: LocationId, b: LocationId) -> bool {
        let [a, b] = [a, b].map(|id| self.locations.get(id));
        (a.module, a.label) == (b.module, b.label)
    }

    fn is_return(&mut self, id: LocationId, offset: u64, abi: &'static UnwindAbi) -> bool {
        self.locations.is_return(id, offset, abi, self.recording)
    }

    fn has_build_for(&mut self, module: ModuleId, abi: &'static UnwindAbi) -> bool {
        self.locations.modules.find(module, abi, self.recording).has_any_build()
    }

    fn epoch(&self) -> u64 {
        self.locations.epoch
    }
}

impl Key {
    fn pc_kind(&self) -> PcKind {
        if self.arrival == Arrival::Return { PcKind::ReturnAddress } else { PcKind::Interrupted }
    }

    fn bare(module: ModuleId, offset: u64, arrival: Arrival) -> Self {
        Self { offset, module, arrival, sizes: (0, 0) }
    }
}
