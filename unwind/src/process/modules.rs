//! What the recorded tasks had mapped, and the binary on this machine for each.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use crate::binary::jit::{Answer, JitNames};
use crate::binary::{
    self, Binary, BuildId, Found, KallsymsReader, KernelCode, KernelSymbols, Mapped, Search,
    SourceFrame, as_path,
};
use crate::rule::{Code, UnwindAbi};
use crate::text::file_name;
use crate::warning::Warning;
use perf_regs_perf_data::{Inode, KERNEL, Metadata, Mmap, Recording};

/// A binary is unloaded once this many newer ones have been found. Most are then done with, as a
/// test suite's are. One that is not, such as the C library, is read a second time and stays.
const NEWEST: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleId(u32);

impl ModuleId {
    /// For addresses outside every mapping.
    pub const UNKNOWN: Self = Self(0);
    pub const KERNEL: Self = Self(1);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    File,
    Vdso,
    /// AArch32's page of signal trampolines.
    Sigpage,
    /// Code that was made at run time.
    Anonymous,
}

impl Backing {
    /// All that perf takes for anonymous memory is so here too (`map__new` in its `map.c`).
    fn of(path: &[u8], build_id: Option<&[u8]>, is_marked: bool) -> Self {
        const ANONYMOUS: [&str; 6] =
            ["//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV", "["];
        let is_anonymous = |prefix: &&str| path.starts_with(prefix.as_bytes());
        // A memfd holds either a JIT compiler's output or a copy of a binary.
        let is_binary = || build_id.is_some() || memchr::memmem::find(path, b".so").is_some();
        match path {
            b"[vdso]" => Self::Vdso,
            b"[sigpage]" => Self::Sigpage,
            _ if path.starts_with(b"/memfd:") && is_binary() => Self::File,
            _ if ANONYMOUS.iter().any(is_anonymous) || is_marked && build_id.is_none() => {
                Self::Anonymous
            }
            _ => Self::File,
        }
    }
}

/// What a mapping's record says about its code. Mappings that agree in all of it share a module.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    pub path: Box<[u8]>,
    pub build_id: Option<Box<[u8]>>,
    pub inode: Option<Inode>,
    /// The process that made the code, if it has no file.
    pub pid: Option<u32>,
    /// Where the mapping starts, if the file is an APK, which holds several libraries.
    pub offset_in_apk: Option<u64>,
}

pub struct Module {
    pub name: String,
    pub backing: Backing,
    pub identity: Identity,
    /// That of the binary that was found, or else the recorded one.
    pub known_build_id: Option<Box<[u8]>>,
    /// The offset at which its first mapping starts.
    first_offset: u64,
    /// One path can be a different file for each ABI, as the vDSO is.
    searches: Vec<(&'static UnwindAbi, Arc<Found<Code>>)>,
}

impl Module {
    fn new(identity: Identity, backing: Backing) -> Self {
        let name = String::from_utf8_lossy(&identity.path).into_owned();
        Self {
            name,
            backing,
            identity,
            known_build_id: None,
            first_offset: 0,
            searches: Vec::new(),
        }
    }

    /// Its name without its folder, and without brackets.
    pub fn short_name(&self) -> &str {
        file_name(&self.name).trim_matches(['[', ']'])
    }

    /// Whether its name is that of a program, and not of a library or of code without a file.
    pub fn is_program(&self) -> bool {
        self.backing == Backing::File
            && !self.name.starts_with('[')
            && !self.short_name().contains(".so")
    }

    /// The recorded build id: from the mapping's own record, or else from the header's list.
    pub fn build_id<'a>(&'a self, metadata: &'a Metadata) -> Option<&'a [u8]> {
        let Identity { path, build_id, .. } = &self.identity;
        build_id.as_ref().or(metadata.build_ids.get(path)).map(|id| &id[..])
    }

    /// The function at `offset`, and the offset in it, if the recording itself has the symbols.
    pub fn listed_function<'a>(
        &self,
        offset: u64,
        metadata: &'a Metadata,
    ) -> Option<(&'a [u8], u64)> {
        metadata.symbols.get(&self.identity.path)?.find(offset, self.first_offset)
    }

    fn note_recorded_build_id(&mut self, metadata: &Metadata) {
        self.known_build_id = self.build_id(metadata).map(Box::from);
    }

    fn keep(&mut self, abi: &'static UnwindAbi, found: Found<Binary>) -> Arc<Found<Code>> {
        if let Some(id) = found.binary.as_ref().and_then(|binary| binary.elf.build_id.as_deref()) {
            self.known_build_id = Some(id.into());
        }
        let found = Arc::new(found.map(Code::new));
        self.searches.push((abi, found.clone()));
        found
    }

    fn mapped<'a>(&'a self, metadata: &'a Metadata) -> Mapped<'a> {
        let Identity { path, build_id, inode, offset_in_apk, .. } = &self.identity;
        let deleted = path.strip_suffix(b" (deleted)");
        Mapped {
            name: path,
            path: as_path(deleted.unwrap_or(path)),
            is_deleted: deleted.is_some(),
            inode: *inode,
            offset_in_apk: *offset_in_apk,
            build_id: match build_id {
                Some(id) => BuildId::OfMapping(id),
                None => self.build_id(metadata).map_or(BuildId::Unknown, BuildId::OfPath),
            },
        }
    }
}

pub struct Modules {
    all: Vec<Module>,
    by_identity: HashMap<Identity, ModuleId>,
    search: Arc<Search>,
    /// The binaries that are yet to be unloaded, oldest first.
    newest: VecDeque<Arc<Found<Code>>>,
    /// The inode for which the binary at each path was used.
    used_for: HashMap<Box<[u8]>, Inode>,
    kallsyms: Option<KallsymsReader>,
    kernel: Option<KernelSymbols>,
    kernel_code: KernelCode,
    jit: JitNames,
    /// What is still to be reported.
    pub warnings: Vec<Warning>,
}

impl Modules {
    pub fn new(search: Search) -> Self {
        let mut modules = Self {
            all: Vec::new(),
            by_identity: HashMap::default(),
            search: Arc::new(search),
            newest: VecDeque::new(),
            used_for: HashMap::default(),
            kallsyms: None,
            kernel: None,
            kernel_code: KernelCode::default(),
            jit: JitNames::default(),
            warnings: Vec::new(),
        };
        for path in [b"[unknown]", KERNEL] {
            modules.intern(Identity { path: path.into(), ..Identity::default() });
        }
        modules
    }

    pub fn get(&self, id: ModuleId) -> &Module {
        &self.all[id.0 as usize]
    }

    /// The module of a mapping.
    pub fn add(&mut self, mmap: &Mmap) -> ModuleId {
        self.jit.add_mapping(mmap.task.pid, as_path(mmap.path));
        let backing = Backing::of(mmap.path, mmap.build_id, mmap.is_anonymous);
        let is_anonymous = backing == Backing::Anonymous;
        let identity = Identity {
            path: mmap.path.into(),
            build_id: mmap.build_id.map(Box::from),
            inode: mmap.inode,
            pid: is_anonymous.then_some(mmap.task.pid),
            offset_in_apk: mmap.path.ends_with(b".apk").then_some(mmap.offset),
        };
        self.intern_as(identity, backing, if is_anonymous { 0 } else { mmap.offset })
    }

    /// A module for which nothing is searched, since its binary is at hand or it has none.
    pub fn add_given(
        &mut self,
        path: &str,
        abi: &'static UnwindAbi,
        binary: Option<Binary>,
    ) -> ModuleId {
        let backing = match Backing::of(path.as_bytes(), None, false) {
            Backing::Anonymous if binary.is_some() => Backing::File,
            backing => backing,
        };
        let mut module =
            Module::new(Identity { path: path.as_bytes().into(), ..Identity::default() }, backing);
        module.keep(abi, Found { binary, ..Found::default() });
        self.all.push(module);
        ModuleId(self.all.len() as u32 - 1)
    }

    /// The module of the kernel, or of that one of its own modules which has `address`.
    pub fn add_kernel(&mut self, address: u64, metadata: &Metadata) -> ModuleId {
        let loaded = metadata.kernel_modules.iter().find(|module| module.contains(address));
        let id = loaded.map_or(ModuleId::KERNEL, |module| {
            let (path, build_id) = (module.path.clone(), module.build_id.clone());
            self.intern(Identity { path, build_id, ..Identity::default() })
        });
        self.all[id.0 as usize].note_recorded_build_id(metadata);
        id
    }

    fn intern(&mut self, identity: Identity) -> ModuleId {
        let backing = Backing::of(&identity.path, identity.build_id.as_deref(), false);
        self.intern_as(identity, backing, 0)
    }

    fn intern_as(&mut self, identity: Identity, backing: Backing, first_offset: u64) -> ModuleId {
        *self.by_identity.entry(identity).or_insert_with_key(|identity| {
            self.all.push(Module { first_offset, ..Module::new(identity.clone(), backing) });
            ModuleId(self.all.len() as u32 - 1)
        })
    }

    /// Looks for a module's binary, once.
    pub fn find(
        &mut self,
        id: ModuleId,
        abi: &'static UnwindAbi,
        recording: &Recording,
    ) -> Arc<Found<Code>> {
        let module = &mut self.all[id.0 as usize];
        if let Some((_, found)) = module.searches.iter().find(|(done, _)| done.name == abi.name) {
            return found.clone();
        }
        let mapped = module.mapped(&recording.metadata);
        let found = match module.backing {
            Backing::File => self.search.binary(&mapped, abi, recording),
            Backing::Vdso => binary::vdso(&self.search, abi, recording),
            Backing::Sigpage | Backing::Anonymous => Found::default(),
        };
        let mut path = mapped.path.to_owned();
        if let Some(member) =
            found.binary.as_ref().and_then(|elf| binary::name_in_apk(&mapped, elf))
        {
            module.name = format!("{}!/{}", path.display(), as_path(&member).display());
            path = module.name.clone().into();
        }
        let found = found.map(|elf| Binary::new(elf, Some((self.search.clone(), path)), abi));
        module.note_recorded_build_id(&recording.metadata);
        let found = module.keep(abi, found);
        self.warnings.extend(found.doubt.clone());
        if found.binary.is_some() {
            if !found.is_replaced {
                self.check_use(id);
            }
            self.newest.push_back(found.clone());
        }
        if self.newest.len() > NEWEST
            && let Some(oldest) = self.newest.pop_front()
        {
            oldest.binary.iter().for_each(|binary| binary.unload());
        }
        found
    }

    /// Warns if the binary that was found has been used for another file of the same path.
    fn check_use(&mut self, id: ModuleId) {
        let Module { name, identity, .. } = &self.all[id.0 as usize];
        if let Some(inode) = identity.inode {
            let first = self.used_for.entry(identity.path.clone()).or_insert(inode);
            let is_same_device = (first.major, first.minor) == (inode.major, inode.minor);
            let has_generations = first.generation != 0 && inode.generation != 0;
            let is_reborn = has_generations && first.generation != inode.generation;
            if is_same_device && (first.number != inode.number || is_reborn) {
                self.warnings.push(Warning::TwoFiles(name.clone()));
            }
        }
    }

    /// Starts to read the kernel's symbols, so that [`Self::kernel_function`] need not wait later.
    pub fn prepare_kernel(&mut self, recording: &Recording) {
        if self.kernel.is_none() && self.kallsyms.is_none() {
            self.kallsyms = Some(KallsymsReader::start(&self.search, recording));
        }
    }

    /// The name of the function at a kernel address, and the offset in it.
    pub fn kernel_function<'a>(
        &'a mut self,
        address: u64,
        recording: &'a Recording,
    ) -> Option<(&'a [u8], u64)> {
        self.prepare_kernel(recording);
        if let Some(kallsyms) = self.kallsyms.take() {
            self.kernel = Some(KernelSymbols::new(kallsyms, &self.search, recording));
        }
        let kernel = self.kernel.as_mut()?;
        kernel.find(address, &self.search, recording)
    }

    /// The functions inlined at a kernel address, innermost first, and then the one that holds
    /// them.
    pub fn kernel_source(&mut self, address: u64, recording: &Recording) -> Vec<SourceFrame> {
        let frames =
            self.kernel.as_mut().and_then(|it| it.source_at(address, &self.search, recording));
        frames.unwrap_or_default()
    }

    pub fn set_kernel_code(&mut self, start: u64, len: u32, name: Option<&[u8]>) {
        self.kernel_code.set(start, len, name);
    }

    /// If the kernel made the code at `address` at run time: a module of its name, and the offset.
    #[inline]
    pub fn kernel_code(&mut self, address: u64) -> Option<(ModuleId, u64)> {
        let (name, offset) = self.kernel_code.find(address)?;
        Some((self.intern(Identity { path: name.into(), ..Identity::default() }), offset))
    }

    /// Collects what the search has to report.
    pub fn note_warnings(&mut self) {
        self.warnings.extend(self.search.take_warnings());
    }

    /// Whether the runtime of process `pid` lists any function.
    pub fn lists_code(&mut self, pid: u32, recording: &Recording) -> bool {
        self.jit.has_any(pid, &self.search, recording)
    }

    /// What the runtime of process `pid` says that it put at `address`.
    pub fn generated_function(
        &mut self,
        pid: u32,
        address: u64,
        recording: &Recording,
    ) -> Answer<'_> {
        self.jit.find(pid, address, &self.search, recording)
    }
}
