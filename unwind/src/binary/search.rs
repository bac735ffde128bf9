//! Finds on this machine the files that the recorded one had mapped.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::identity::{Mapped, Verdict, has_hash, has_same_code};
use super::{Abi, Binary, host};
use crate::binary::elf::{Elf, Source};
use crate::warning::Warning;
use perf_regs_perf_data::Bytes;
use perf_regs_perf_data::{FileHashes, KernelFolder, KernelModule, Recording};

/// perf's names for the vDSO: its own, and a 32-bit task's if it is a 64-bit program itself.
const VDSO_NAMES: [&[u8]; 2] = [b"[vdso]", b"[vdso32]"];
const KALLSYMS: &str = "/proc/kallsyms";
/// The largest debug file whose checksum is computed, for want of a build id.
const MAX_CHECKSUMMED: u64 = 1 << 30;

/// The outcome of a search.
pub struct Found<B = Binary> {
    pub binary: Option<B>,
    /// Files that would have done, but for their build id.
    pub other_builds: Vec<PathBuf>,
    /// The file that ran is no longer at its path. Any `binary` is a sysroot's, taken on trust.
    pub is_replaced: bool,
    /// Says that a file was used, or passed over, without evidence.
    pub doubt: Option<Warning>,
}

impl Default for Found {
    fn default() -> Self {
        Self { binary: None, other_builds: Vec::new(), is_replaced: false, doubt: None }
    }
}

impl<B> Found<B> {
    pub fn map<C>(self, change: impl FnOnce(B) -> C) -> Found<C> {
        let Self { binary, other_builds, is_replaced, doubt } = self;
        Found { binary: binary.map(change), other_builds, is_replaced, doubt }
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
}

impl Search {
    pub fn new(roots: Roots, build_id_cache: Option<PathBuf>) -> Self {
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
            roots,
            sysroots,
            hashes,
            build_id_caches: build_id_cache.into_iter().chain(perfs_own).collect(),
        }
    }

    /// The file that a task had mapped.
    pub fn binary(&self, mapped: &Mapped, abi: &'static dyn Abi, recording: &Recording) -> Found {
        let path = mapped.path;
        let is_own = |id: &[u8]| {
            let own = Elf::open(Source::File(path.into())).and_then(|elf| elf.build_id);
            own.is_some_and(|own| padded(&own) == padded(id))
        };
        let Some(id) = mapped.build_id(recording, is_own) else {
            return self.binary_without_id(mapped, abi, recording);
        };
        let ids = [id];
        let files = self.places(mapped, Some(id)).map(|file| (Source::File(file), &ids[..]));
        self.first_fit(files, path, abi, recording)
    }

    /// Everywhere that the file may be.
    fn places(&self, mapped: &Mapped, id: Option<&[u8]>) -> impl Iterator<Item = PathBuf> {
        let (path, hash) = (mapped.path, self.hashes.get(mapped.name));
        let copy = self.roots.beside.as_ref().zip(hash);
        let copy = copy.map(|(folder, hash)| folder.path().join(KernelFolder::binary_name(hash)));
        let cached = id.into_iter().flat_map(|id| self.cached(id, "elf"));
        self.in_sysroots(path)
            .chain(cached)
            .chain([path.into()])
            .chain(moved(&self.sysroots, path))
            .chain(copy)
    }

    /// A file is used if other evidence shows that it ran. With none either way, only the user's is.
    fn binary_without_id(
        &self,
        mapped: &Mapped,
        abi: &'static dyn Abi,
        recording: &Recording,
    ) -> Found {
        let (path, hash) = (mapped.path, self.hashes.get(mapped.name));
        let open = |file| open_for(Source::File(file), abi, recording);
        let mut any = self.places(mapped, None).filter_map(open).peekable();
        let first = any.peek().and_then(|elf| match &elf.source {
            Source::File(file) => Some(file.clone()),
            Source::Memory(_) => None,
        });
        let (ran, is_replaced) = match (hash, mapped.judge_file_here(recording)) {
            (Some(hash), _) => (any.find(|elf| has_hash(elf, hash)), first.is_some()),
            (None, Verdict::Ran) => (open(path.into()), false),
            (None, verdict) => {
                let kept = self.roots.beside.iter().flat_map(|folder| in_root(folder.path(), path));
                (kept.filter_map(open).next(), verdict == Verdict::Replaced)
            }
        };

        let given = &self.roots.given;
        let given = given.iter().flat_map(|root| in_root(root, path)).chain(moved(given, path));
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
        let binary = elf.map(|elf| self.with_debug_file(elf, path, abi));
        Found { binary, is_replaced, doubt, ..Found::default() }
    }

    /// Where the sysroots may have the file of this recorded path.
    pub fn in_sysroots(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.sysroots.iter().flat_map(move |root| in_root(root, path))
    }

    /// The vDSO that the recorded kernel gives to tasks of `abi`.
    pub fn vdso(&self, abi: &'static dyn Abi, recording: &Recording) -> Found {
        let recorded = VDSO_NAMES.iter().filter_map(|&name| recording.metadata.build_ids.get(name));
        let ids: Vec<&[u8]> = recorded.map(|id| &id[..]).collect();
        let cached = ids.iter().flat_map(|id| self.cached(id, "vdso")).map(Source::File);
        let own = (!ids.is_empty() || is_this_kernel(recording)).then(host::vdso).flatten();

        // A 64-bit perf often notes its own vDSO's build id for a 32-bit task's.
        let checked = if abi.definition().address_size == 8 { &ids[..] } else { &[] };
        let name = KernelFolder::vdso_name(abi.definition().name);
        let saved = self.kernel_roots(recording).map(|root| Source::File(root.join(&name)));
        let others = cached.chain(own.map(Source::Memory)).map(|source| (source, &ids[..]));
        let sources = saved.map(|source| (source, checked)).chain(others);
        self.first_fit(sources, Path::new("/"), abi, recording)
    }

    /// The first source that is a binary for `abi` and, if it comes with build ids, has one of them.
    fn first_fit<'a>(
        &self,
        sources: impl Iterator<Item = (Source, &'a [&'a [u8]])>,
        path: &Path,
        abi: &'static dyn Abi,
        recording: &Recording,
    ) -> Found {
        let mut found = Found::default();
        for (source, ids) in sources {
            let Some(elf) = open_for(source, abi, recording) else { continue };
            let own = elf.build_id.as_deref().unwrap_or_default();
            if ids.is_empty() || ids.iter().any(|id| padded(id) == padded(own)) {
                found.binary = Some(self.with_debug_file(elf, path, abi));
                break;
            }
            if let Source::File(file) = elf.source {
                found.other_builds.push(file);
            }
        }
        found
    }

    fn with_debug_file(&self, elf: Elf, path: &Path, abi: &'static dyn Abi) -> Binary {
        let debug_file = self.debug_file(&elf, path);
        Binary::new(elf, debug_file, abi)
    }

    /// Each copy of the recorded kernel's `/proc/kallsyms`, from whichever boot.
    pub fn kallsyms(&self, recording: &Recording) -> impl Iterator<Item = Vec<u8>> {
        let build_id = recording.metadata.kernel_build_id();
        let cached = build_id.into_iter().flat_map(|id| self.cached(id, "kallsyms"));
        let own = is_this_kernel(recording).then(|| KALLSYMS.into());
        self.kallsyms_in_sysroots(recording).chain(cached.chain(own).filter_map(read_file))
    }

    pub fn kallsyms_in_sysroots(&self, recording: &Recording) -> impl Iterator<Item = Vec<u8>> {
        self.kernel_roots(recording).filter_map(|root| read_file(root.join(KernelFolder::KALLSYMS)))
    }

    /// The `.ko` file of a module.
    pub fn kernel_module(&self, module: &KernelModule, recording: &Recording) -> Option<Elf> {
        let path = as_path(&module.path);
        let id = module.build_id.as_ref().or(recording.metadata.build_ids.get(&module.path));
        let cached = id.into_iter().flat_map(|id| self.cached(id, "elf"));
        let own = (path.is_absolute() && (id.is_some() || is_this_kernel(recording)))
            .then(|| path.into());
        let open = |file: PathBuf| {
            Elf::open(Source::File(file.clone())).or_else(|| Elf::unpack(&read_file(file)?))
        };
        let has_id = |elf: &Elf| {
            id.is_none_or(|id| padded(id) == padded(elf.build_id.as_deref().unwrap_or_default()))
        };
        let mut files = self.in_sysroots(path).chain(cached).chain(own).filter_map(open);
        files.find(|elf| elf.is_relocatable && has_id(elf))
    }

    fn kernel_roots(&self, recording: &Recording) -> impl Iterator<Item = &PathBuf> {
        self.sysroots.iter().filter(|root| !has_other_kernel(root, recording))
    }

    /// Where perf's build-id cache would have the `kind` file of `id`. Old caches have no folder.
    fn cached(&self, id: &[u8], kind: &str) -> Vec<PathBuf> {
        let entries = self.build_id_caches.iter().map(|cache| cache.join(id_path(id, "")));
        entries.flat_map(|entry| [entry.join(kind), entry]).collect()
    }

    /// The separate debug file of `elf`, in the places where gdb and perf look.
    fn debug_file(&self, elf: &Elf, path: &Path) -> Option<Elf> {
        let mut files =
            elf.build_id.as_ref().map(|id| self.debug_files_by_id(id)).unwrap_or_default();
        // The link is a file name, padding, and the CRC-32 of that file.
        let link = elf.contents(".gnu_debuglink").unwrap_or_default();
        let link = Bytes::new(&link, elf.kind.endian);
        if let (Some(name), Source::File(found)) =
            (as_path(link.c_string()).file_name(), &elf.source)
        {
            let beside = path.with_file_name(name);
            files.push(found.with_file_name(name));
            files.push(found.with_file_name(".debug").join(name));
            for root in self.debug_roots() {
                files.push(under(root, &beside));
                files.push(under(root, &path.with_file_name(".debug")).join(name));
                files.push(under(&root.join("usr/lib/debug"), &beside));
            }
        }
        let checksum = link.rest.last_chunk().map(|&bytes| link.endian.u32(bytes));
        files.into_iter().filter_map(|file| Elf::open(Source::File(file))).find(|debug| {
            match elf.build_id {
                Some(_) => debug.build_id == elf.build_id,
                None => debug.read(0, MAX_CHECKSUMMED).map(|all| crc32fast::hash(&all)) == checksum,
            }
        })
    }

    /// The file that `dwz` made of what the debug file `elf` has in common with others.
    pub fn shared_debug_file(&self, elf: &Elf) -> Option<Elf> {
        let (path, id) = shared_file_link(elf)?;
        let mut files = self.debug_files_by_id(&id);
        if path.is_absolute() {
            files.extend(self.in_sysroots(&path));
        }
        // A relative path counts from the debug file itself, and not from a link to it.
        if let Source::File(own) = &elf.source {
            files.extend(fs::canonicalize(own).map(|own| own.with_file_name("").join(&path)));
        }
        let has_id = |shared: &Elf| {
            shared.build_id.as_ref() == Some(&id)
                || shared_file_link(shared).is_some_and(|own| own.1 == id)
        };
        files.into_iter().filter_map(|file| Elf::open(Source::File(file))).find(has_id)
    }

    fn debug_roots(&self) -> impl Iterator<Item = &Path> {
        self.sysroots.iter().map(PathBuf::as_path).chain([Path::new("/")])
    }

    fn debug_files_by_id(&self, id: &[u8]) -> Vec<PathBuf> {
        let installed =
            self.debug_roots().map(|root| root.join("usr/lib/debug").join(id_path(id, ".debug")));
        installed
            .chain(self.cached(id, "debug").into_iter().filter(|file| file.ends_with("debug")))
            .collect()
    }
}

/// Opens a file if it is a binary for `abi`.
fn open_for(source: Source, abi: &dyn Abi, recording: &Recording) -> Option<Elf> {
    Elf::open(source)
        .filter(|elf| elf.kind.is_of(abi.definition()) && elf.kind.endian == recording.endian)
}

/// Where a sysroot may have the file of this recorded path.
fn in_root(root: &Path, path: &Path) -> [PathBuf; 3] {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let name = as_path(name.strip_prefix(b"memfd:").unwrap_or(name));
    // A cross toolchain keeps in `lib` what a device has in `usr/lib/TRIPLET`.
    [under(root, path), root.join("lib").join(name), root.join(name)]
}

/// A path that was recorded inside a sysroot starts with the place where that one was then.
fn moved(roots: &[PathBuf], path: &Path) -> impl Iterator<Item = PathBuf> {
    let tails =
        (2..path.iter().count()).map(|skipped| PathBuf::from_iter(path.iter().skip(skipped)));
    tails.flat_map(|tail| roots.iter().map(move |root| root.join(&tail)))
}

/// The path and the id of a `dwz` file. In DWARF 5's form, that file has the section too.
fn shared_file_link(elf: &Elf) -> Option<(PathBuf, Vec<u8>)> {
    let split = |bytes: &[u8]| {
        let end = memchr::memchr(0, bytes)?;
        Some((as_path(&bytes[..end]).to_owned(), bytes[end + 1..].to_vec()))
    };
    if let Some(link) = elf.contents(".gnu_debugaltlink") {
        return split(&link);
    }
    // A version and a flag come before the path, and its length before the id.
    let (path, id) = split(elf.contents(".debug_sup")?.get(3..)?)?;
    Some((path, id.get(1..)?.to_vec()))
}

/// The contents of a regular file. Anything else may never end.
fn read_file(file: PathBuf) -> Option<Vec<u8>> {
    fs::read(Some(file).filter(|file| file.is_file())?).ok()
}

/// perf cuts a build id to 20 bytes, and old versions fill a shorter one up with zeros.
fn padded(id: &[u8]) -> [u8; 20] {
    std::array::from_fn(|index| id.get(index).copied().unwrap_or(0))
}

fn is_this_kernel(recording: &Recording) -> bool {
    recording.metadata.release.as_deref().is_some_and(host::has_release)
        && (host::made(recording) || recording.metadata.kernel_build_id().is_some())
        && !has_other_kernel(Path::new("/"), recording)
}

/// Whether the kernel's ELF notes under `root` lack the recorded build id.
fn has_other_kernel(root: &Path, recording: &Recording) -> bool {
    let file = Some(root.join(KernelFolder::NOTES)).filter(|file| file.is_file());
    let both = recording.metadata.kernel_build_id().zip(file.and_then(|file| fs::read(file).ok()));
    both.is_some_and(|(id, notes)| !notes.windows(id.len()).any(|bytes| bytes == id))
}

fn id_path(id: &[u8], suffix: &str) -> String {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, file) = hex.split_at_checked(2).unwrap_or_default();
    format!(".build-id/{folder}/{file}{suffix}")
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
