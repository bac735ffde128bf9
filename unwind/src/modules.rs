//! What the recorded tasks had mapped, and the binary on this machine for each.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;

use crate::abi::UserAbi;
use crate::binary::{Found, Search, Symbols};
use crate::recording::{Inode, KERNEL, Metadata, Mmap, Recording};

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
    fn of(path: &[u8]) -> Self {
        let is_anonymous = |prefix: &&str| path.starts_with(prefix.as_bytes());
        match path {
            b"[vdso]" => Self::Vdso,
            b"[sigpage]" => Self::Sigpage,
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
    /// One path can be a different file for each ABI, as the vDSO is.
    searches: Vec<(&'static UserAbi, Rc<Found>)>,
}

impl Module {
    /// The recorded build id: from the mapping's own record, or else from the header's list.
    pub fn build_id<'a>(&'a self, metadata: &'a Metadata) -> Option<&'a [u8]> {
        let Identity { path, build_id, .. } = &self.identity;
        build_id.as_ref().or(metadata.build_ids.get(path)).map(|id| &id[..])
    }
}

pub struct Modules {
    all: Vec<Module>,
    by_identity: HashMap<Identity, ModuleId>,
    search: Search,
    kernel_symbols: Option<Symbols>,
}

impl Modules {
    pub fn new(search: Search) -> Self {
        let mut modules =
            Self { all: Vec::new(), by_identity: HashMap::default(), search, kernel_symbols: None };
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
        self.intern(Identity {
            path: mmap.path.into(),
            build_id: mmap.build_id.map(Box::from),
            inode: mmap.inode,
            pid: (Backing::of(mmap.path) == Backing::Anonymous).then_some(mmap.task.pid),
        })
    }

    fn intern(&mut self, identity: Identity) -> ModuleId {
        *self.by_identity.entry(identity).or_insert_with_key(|identity| {
            let backing = Backing::of(&identity.path);
            let name = String::from_utf8_lossy(&identity.path).into_owned();
            self.all.push(Module { name, backing, identity: identity.clone(), searches: vec![] });
            ModuleId(self.all.len() as u32 - 1)
        })
    }

    /// Looks for a module's binary, once.
    pub fn find(
        &mut self,
        id: ModuleId,
        abi: &'static UserAbi,
        recording: &Recording,
    ) -> Rc<Found> {
        let module = &mut self.all[id.0 as usize];
        if let Some((_, found)) = module.searches.iter().find(|(done, _)| done.name == abi.name) {
            return found.clone();
        }
        let path = &module.identity.path;
        let found = Rc::new(match module.backing {
            Backing::File => {
                let build_id = module.build_id(&recording.metadata);
                let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
                let path = Path::new(OsStr::from_bytes(path));
                self.search.binary(path, build_id, abi, recording)
            }
            Backing::Vdso => self.search.vdso(abi, recording),
            Backing::Sigpage | Backing::Anonymous => Found::default(),
        });
        module.searches.push((abi, found.clone()));
        found
    }

    pub fn kernel_symbols(&mut self, recording: &Recording) -> &Symbols {
        self.kernel_symbols.get_or_insert_with(|| {
            let kallsyms = self.search.kernel_symbols(recording).unwrap_or_default();
            let (symbol, address) = &recording.metadata.kernel_anchor;
            Symbols::kernel(kallsyms, symbol, *address)
        })
    }
}
