//! Finds on this machine the files that the recorded one had mapped.

mod apk;
pub mod debug;
mod debuginfod;
mod index;
pub mod kernel;
mod places;

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use memchr::memmem;
use perf_regs_perf_data::{FileHashes, KernelFolder, Recording};

use self::apk::Member;
use self::debuginfod::Client;
pub use self::debuginfod::Debuginfod;
use self::index::Index;
pub use self::places::{as_path, read_file};
use self::places::{file_name, id_path, in_root, moved};
use super::elf::{Elf, Source};
use super::identity::{Mapped, Verdict, has_hash, has_same_code};
use super::{Abi, host};
use crate::warning::Warning;

/// The outcome of a search.
pub struct Found<B> {
    pub binary: Option<B>,
    /// Files that would have done, but for their build id.
    pub other_builds: Vec<PathBuf>,
    /// The file that ran is no longer at its path. Any `binary` is a sysroot's, taken on trust.
    pub is_replaced: bool,
    /// The file is no ELF file, as a library of .NET is not.
    pub is_foreign: bool,
    /// Says that a file was used, or passed over, without evidence.
    pub doubt: Option<Warning>,
}

impl<B> Default for Found<B> {
    fn default() -> Self {
        Self {
            binary: None,
            other_builds: Vec::new(),
            is_replaced: false,
            is_foreign: false,
            doubt: None,
        }
    }
}

impl<B> Found<B> {
    pub fn map<C>(self, change: impl FnOnce(B) -> C) -> Found<C> {
        let Self { binary, other_builds, is_replaced, is_foreign, doubt } = self;
        Found { binary: binary.map(change), other_builds, is_replaced, is_foreign, doubt }
    }

    pub fn has_any_build(&self) -> bool {
        self.binary.is_some() || !self.other_builds.is_empty()
    }
}

/// The folders that are laid out as the recorded machine's files are, in the order of search.
#[derive(Default)]
pub struct Roots {
    /// The user vouches for these.
    pub given: Vec<PathBuf>,
    /// The root that a guest had. It may have changed since.
    pub noted: Option<PathBuf>,
    pub beside: Option<KernelFolder>,
}

pub struct Search {
    roots: Roots,
    /// All of `roots`.
    sysroots: Vec<PathBuf>,
    hashes: FileHashes,
    build_id_caches: Vec<PathBuf>,
    index: Index,
    debuginfod: Client,
    warnings: Mutex<Vec<Warning>>,
}

impl Search {
    pub fn new(roots: Roots, build_id_cache: Option<PathBuf>, debuginfod: Debuginfod) -> Self {
        // perf sets this variable for its scripts, but fills `~/.debug` whatever it says.
        let from_variable = env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let is_from_variable = build_id_cache.is_some() && build_id_cache == from_variable;
        let perfs_own =
            env::home_dir().filter(|_| is_from_variable).map(|home| home.join(".debug"));
        let beside = roots.beside.as_ref();
        let sysroots = roots.given.iter().chain(&roots.noted).cloned();
        let sysroots = sysroots.chain(beside.map(|folder| folder.path().into())).collect();
        let hashes = beside.map(KernelFolder::hashes).unwrap_or_default();
        Self {
            index: Index::new(&roots.given),
            debuginfod: Client::new(debuginfod),
            warnings: Mutex::default(),
            roots,
            sysroots,
            hashes,
            build_id_caches: build_id_cache.into_iter().chain(perfs_own).collect(),
        }
    }

    /// The file that a task had mapped.
    pub fn binary(&self, mapped: &Mapped, abi: &dyn Abi, recording: &Recording) -> Found<Elf> {
        let is_own = |id: &[u8]| open(mapped, mapped.path.into()).is_some_and(|elf| elf.has_id(id));
        let Some(id) = mapped.build_id(recording, is_own) else {
            let found = self.binary_without_id(mapped, abi, recording);
            return Found {
                is_foreign: found.binary.is_none() && self.is_foreign(mapped, recording),
                ..found
            };
        };
        let mut found = Found::default();
        let files =
            self.places(mapped, Some(id)).chain(self.far(id, file_name(mapped.path), "executable"));
        for elf in files.filter_map(|file| open(mapped, file)) {
            let has_id = elf.has_id(id);
            let elf = if_for(Some(elf), abi, recording);
            // If the build is for another ABI, so is every copy of it.
            if has_id {
                return Found { binary: elf, ..found };
            }
            found.other_builds.extend(elf.as_ref().and_then(Elf::path).map(PathBuf::from));
        }
        found
    }

    /// The likely places of the file.
    fn places(&self, mapped: &Mapped, id: Option<&[u8]>) -> impl Iterator<Item = PathBuf> {
        let copy = self.roots.beside.as_ref().zip(self.hashes.get(mapped.name));
        let copy = copy.map(|(folder, hash)| folder.path().join(KernelFolder::binary_name(hash)));
        let cached = id.into_iter().flat_map(|id| self.cached(id, "elf"));
        let paths = paths(mapped);
        let in_sysroots = paths.clone().flat_map(|path| self.in_sysroots(path));
        let after_move = paths.clone().flat_map(|path| moved(&self.sysroots, path));
        in_sysroots.chain(cached).chain(paths.map(PathBuf::from)).chain(after_move).chain(copy)
    }

    /// The places that take long to ask for a build: all of the user's folders, and then
    /// debuginfod, for which it is of this `kind`.
    fn far<'a>(
        &'a self,
        id: &'a [u8],
        name: &'a Path,
        kind: &'a str,
    ) -> impl Iterator<Item = PathBuf> + 'a {
        self.index.with_id(id, name).chain(self.debuginfod.files(kind, id))
    }

    /// A file is used if other evidence shows that it ran. With none either way, only the user's
    /// is.
    fn binary_without_id(
        &self,
        mapped: &Mapped,
        abi: &dyn Abi,
        recording: &Recording,
    ) -> Found<Elf> {
        let (path, hash) = (mapped.path, self.hashes.get(mapped.name));
        let open = |file| if_for(open(mapped, file), abi, recording);
        let far = hash.into_iter().flat_map(|_| self.index.named_like(file_name(path)));
        let mut any = self.places(mapped, None).chain(far).filter_map(open).peekable();
        let first = any.peek().and_then(|elf| elf.path().map(PathBuf::from));
        let (ran, is_replaced) = match (hash, mapped.judge_file_here(recording)) {
            (Some(hash), _) => (any.find(|elf| has_hash(elf, hash)), first.is_some()),
            (None, Verdict::Ran) => (open(path.into()), false),
            (None, verdict) => {
                let kept = self.roots.beside.iter().flat_map(|folder| in_root(folder.path(), path));
                (kept.filter_map(open).next(), verdict == Verdict::Replaced)
            }
        };

        let given = &self.roots.given;
        let given = paths(mapped).flat_map(|path| {
            given.iter().flat_map(move |root| in_root(root, path)).chain(moved(given, path))
        });
        let mut given = given.filter_map(open);
        let name = || String::from_utf8_lossy(mapped.name).into_owned();
        let (elf, is_replaced, doubt) = match ran {
            // The user's copy may have the symbols that were stripped from the one that ran.
            Some(ran) => {
                (Some(given.find(|copy| has_same_code(copy, &ran)).unwrap_or(ran)), false, None)
            }
            None if hash.is_some() => (None, is_replaced, None),
            None => match (given.next(), is_replaced) {
                (Some(elf), true) => (Some(elf), true, Some(Warning::ReplacedOnTrust(name()))),
                (Some(elf), false) => (Some(elf), false, Some(Warning::Unchecked(name()))),
                (None, true) => (None, true, None),
                (None, false) => (None, false, first.map(Warning::Unproven)),
            },
        };
        Found { binary: elf, is_replaced, doubt, ..Found::default() }
    }

    /// Whether the file, which has no build id, is known to be something else than an ELF file.
    fn is_foreign(&self, mapped: &Mapped, recording: &Recording) -> bool {
        let is_other = |file: PathBuf| {
            let mut start = [0; 4];
            File::open(file.is_file().then_some(file)?).ok()?.read_exact(&mut start).ok()?;
            Some(!matches!(&start, b"\x7fELF" | b"PK\x03\x04"))
        };
        let is_here =
            host::made(recording) && mapped.judge_file_here(recording) != Verdict::Replaced;
        let mut files = self.in_sysroots(mapped.path).chain(is_here.then(|| mapped.path.into()));
        files.find_map(is_other).unwrap_or(mapped.path.extension().is_some_and(|it| it == "dll"))
    }

    /// Where the sysroots may have the file of this recorded path.
    pub fn in_sysroots(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.sysroots.iter().flat_map(move |root| in_root(root, path))
    }

    fn roots_and_host(&self) -> impl Iterator<Item = &Path> {
        self.sysroots.iter().map(PathBuf::as_path).chain([Path::new("/")])
    }

    /// Where perf's build-id cache would have the `kind` file of `id`. Old caches have no folder.
    fn cached(&self, id: &[u8], kind: &str) -> Vec<PathBuf> {
        let entries = self.build_id_caches.iter().map(|cache| cache.join(id_path(id, "")));
        entries.flat_map(|entry| [entry.join(kind), entry]).collect()
    }

    pub fn warn(&self, warning: Warning) {
        self.warnings.lock().into_iter().for_each(|mut all| all.push(warning.clone()));
    }

    /// What it has to report since it was last asked.
    pub fn take_warnings(&self) -> Vec<Warning> {
        let mut all = self.debuginfod.take_warnings();
        all.extend(self.warnings.lock().into_iter().flat_map(|mut own| std::mem::take(&mut *own)));
        all
    }
}

/// The APK that holds the mapped library, and which of its members that is.
fn in_apk<'a>(mapped: &Mapped<'a>) -> Option<(&'a Path, Member<'a>)> {
    let path = mapped.path.as_os_str().as_encoded_bytes();
    let named =
        memmem::find(path, b"!/").map(|at| (as_path(&path[..at]), Member::Named(&path[at + 2..])));
    mapped.offset_in_apk.map(|offset| (mapped.path, Member::At(offset))).or(named)
}

/// The name of the library that the kernel recorded only as an offset in the APK that `elf` is in.
pub fn name_in_apk(mapped: &Mapped, elf: &Elf) -> Option<Vec<u8>> {
    Some(Member::At(mapped.offset_in_apk?).find(elf.path()?)?.0)
}

/// The recorded path, and that of the APK which it leads into.
fn paths<'a>(mapped: &Mapped<'a>) -> impl Iterator<Item = &'a Path> + Clone + use<'a> {
    let apk = in_apk(mapped).map(|(apk, _)| apk).filter(|&apk| apk != mapped.path);
    [mapped.path].into_iter().chain(apk)
}

/// Opens a candidate for the mapped file. A debug file has its build id too, but none of its code.
fn open(mapped: &Mapped, file: PathBuf) -> Option<Elf> {
    let member = in_apk(mapped).and_then(|(_, member)| member.open(file.clone()));
    let whole = || Elf::open(Source::File(file)).filter(|_| mapped.offset_in_apk.is_none());
    member.or_else(whole).filter(Elf::has_code)
}

/// `elf`, if it is a binary for `abi`.
fn if_for(elf: Option<Elf>, abi: &dyn Abi, recording: &Recording) -> Option<Elf> {
    elf.filter(|elf| elf.kind.is_of(abi.definition()) && elf.kind.endian == recording.endian)
}
