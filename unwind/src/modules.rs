//! What the recorded tasks had mapped, and the binary on this machine for each.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;

use crate::abi::UserAbi;
use crate::binary::{Found, Search, Symbols};
use crate::recording::{KERNEL, Recording};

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

type Identity = (Box<[u8]>, Option<Box<[u8]>>);

pub struct Module {
    pub name: String,
    pub backing: Backing,
    /// The path, and the build id if the mapping's own record has one.
    identity: Identity,
    /// One path can be a different file for each ABI, as the vDSO is.
    searches: Vec<(&'static UserAbi, Rc<Found>)>,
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
        modules.add(b"[unknown]", None);
        modules.add(KERNEL, None);
        modules
    }

    pub fn get(&self, id: ModuleId) -> &Module {
        &self.all[id.0 as usize]
    }

    pub fn add(&mut self, path: &[u8], build_id: Option<&[u8]>) -> ModuleId {
        let identity = (path.into(), build_id.map(Box::from));
        *self.by_identity.entry(identity).or_insert_with_key(|identity| {
            let is_anonymous = |prefix: &&str| path.starts_with(prefix.as_bytes());
            let backing = match path {
                b"[vdso]" => Backing::Vdso,
                b"[sigpage]" => Backing::Sigpage,
                _ if ["//anon", "/memfd:", "/dev/zero", "["].iter().any(is_anonymous) => {
                    Backing::Anonymous
                }
                _ => Backing::File,
            };
            let name = String::from_utf8_lossy(path).into_owned();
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
        let (path, build_id) = &module.identity;
        let found = Rc::new(match module.backing {
            Backing::File => {
                let build_id = build_id.as_ref().or(recording.metadata.build_ids.get(path));
                let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
                let path = Path::new(OsStr::from_bytes(path));
                self.search.binary(path, build_id.map(|id| &id[..]), abi, recording)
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
