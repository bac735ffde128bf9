//! What the recorded tasks had mapped, and the binary on this machine for each.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use crate::binary::jit::{Answer, JitNames};
use crate::binary::{Binary, BuildId, Found, KernelPlace, KernelSymbols, Mapped, Search};
use crate::rule::{Code, UnwindAbi};
use crate::warning::Warning;
use perf_regs_perf_data::{Inode, KERNEL, Metadata, Mmap, Recording};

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
    fn of(path: &[u8], build_id: Option<&[u8]>) -> Self {
        let is_anonymous = |prefix: &&str| path.starts_with(prefix.as_bytes());
        // A memfd holds either a JIT compiler's output or a copy of a binary.
        let is_binary = || build_id.is_some() || memchr::memmem::find(path, b".so").is_some();
        match path {
            b"[vdso]" => Self::Vdso,
            b"[sigpage]" => Self::Sigpage,
            _ if path.starts_with(b"/memfd:") && is_binary() => Self::File,
            _ if ["//anon", "/memfd:", "/dev/zero", "["].iter().any(is_anonymous) => {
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
}

pub struct Module {
    pub name: String,
    pub backing: Backing,
    pub identity: Identity,
    /// That of the binary that was found, or else the recorded one.
    pub known_build_id: Option<Box<[u8]>>,
    /// One path can be a different file for each ABI, as the vDSO is.
    searches: Vec<(&'static UnwindAbi, Arc<Found<Code>>)>,
}

impl Module {
    fn new(identity: Identity, backing: Backing) -> Self {
        let name = String::from_utf8_lossy(&identity.path).into_owned();
        Self { name, backing, identity, known_build_id: None, searches: Vec::new() }
    }

    /// The recorded build id: from the mapping's own record, or else from the header's list.
    pub fn build_id<'a>(&'a self, metadata: &'a Metadata) -> Option<&'a [u8]> {
        let Identity { path, build_id, .. } = &self.identity;
        build_id.as_ref().or(metadata.build_ids.get(path)).map(|id| &id[..])
    }

    fn note_recorded_build_id(&mut self, metadata: &Metadata) {
        self.known_build_id = self.build_id(metadata).map(Box::from);
    }

    fn keep(&mut self, abi: &'static UnwindAbi, found: Found) -> Arc<Found<Code>> {
        if let Some(id) = found.binary.as_ref().and_then(|binary| binary.elf.build_id.as_deref()) {
            self.known_build_id = Some(id.into());
        }
        let found = Arc::new(found.map(Code::new));
        self.searches.push((abi, found.clone()));
        found
    }

    fn mapped<'a>(&'a self, metadata: &'a Metadata) -> Mapped<'a> {
        let Identity { path, build_id, inode, .. } = &self.identity;
        let deleted = path.strip_suffix(b" (deleted)");
        Mapped {
            name: path,
            path: as_path(deleted.unwrap_or(path)),
            is_deleted: deleted.is_some(),
            inode: *inode,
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
    pub search: Search,
    /// The inode for which the binary at each path was used.
    used_for: HashMap<Box<[u8]>, Inode>,
    kernel: Option<KernelSymbols>,
    jit: JitNames,
    /// What is still to be reported.
    pub warnings: Vec<Warning>,
}

impl Modules {
    pub fn new(search: Search) -> Self {
        let (all, by_identity, used_for, jit, warnings) = Default::default();
        let mut modules = Self { all, by_identity, search, used_for, kernel: None, jit, warnings };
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
        self.intern(Identity {
            path: mmap.path.into(),
            build_id: mmap.build_id.map(Box::from),
            inode: mmap.inode,
            pid: (Backing::of(mmap.path, mmap.build_id) == Backing::Anonymous)
                .then_some(mmap.task.pid),
        })
    }

    /// A module for which nothing is searched, since its binary is at hand or it has none.
    pub fn add_given(
        &mut self,
        path: &str,
        abi: &'static UnwindAbi,
        binary: Option<Binary>,
    ) -> ModuleId {
        let backing = match Backing::of(path.as_bytes(), None) {
            Backing::Anonymous if binary.is_some() => Backing::File,
            backing => backing,
        };
        let mut module =
            Module::new(Identity { path: path.as_bytes().into(), ..Identity::default() }, backing);
        module.keep(abi, Found { binary, ..Found::default() });
        self.all.push(module);
        ModuleId(self.all.len() as u32 - 1)
    }

    /// The module of the kernel, or of one of its own modules.
    pub fn add_kernel(&mut self, identity: Option<Identity>, metadata: &Metadata) -> ModuleId {
        let id = identity.map_or(ModuleId::KERNEL, |identity| self.intern(identity));
        self.all[id.0 as usize].note_recorded_build_id(metadata);
        id
    }

    fn intern(&mut self, identity: Identity) -> ModuleId {
        *self.by_identity.entry(identity).or_insert_with_key(|identity| {
            let backing = Backing::of(&identity.path, identity.build_id.as_deref());
            self.all.push(Module::new(identity.clone(), backing));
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
        let found = match module.backing {
            Backing::File => {
                self.search.binary(&module.mapped(&recording.metadata), abi, recording)
            }
            Backing::Vdso => self.search.vdso(abi, recording),
            Backing::Sigpage | Backing::Anonymous => Found::default(),
        };
        module.note_recorded_build_id(&recording.metadata);
        let found = module.keep(abi, found);
        self.warnings.extend(found.doubt.clone());
        if found.binary.is_some() && !found.is_replaced {
            self.check_use(id);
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

    pub fn kernel_function<'a>(
        &'a mut self,
        address: u64,
        recording: &'a Recording,
    ) -> KernelPlace<'a> {
        let kernel = self.kernel.get_or_insert_with(|| KernelSymbols::new(&self.search, recording));
        self.warnings.extend(kernel.warning.take());
        kernel.find(address, &self.search, recording)
    }

    /// What the runtime of process `pid` says that it put at `address`.
    pub fn generated_function(
        &mut self,
        pid: u32,
        address: u64,
        recording: &Recording,
    ) -> Answer<'_> {
        self.jit.find(pid, address, &self.search, recording, &mut self.warnings)
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
