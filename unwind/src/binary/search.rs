//! Finds on this machine the files that the recorded one had mapped.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::elf::{Elf, Source};
use super::{Binary, host};
use crate::abi::UserAbi;
use crate::bytes::Bytes;
use crate::recording::Recording;

/// perf's names for the vDSO: its own, and a 32-bit task's if it is a 64-bit program itself.
const VDSO_NAMES: [&[u8]; 2] = [b"[vdso]", b"[vdso32]"];
/// The largest debug file whose checksum is computed, for want of a build id.
const MAX_CHECKSUMMED: u64 = 1 << 30;

/// The outcome of a search.
#[derive(Default)]
pub struct Found {
    pub binary: Option<Binary>,
    /// Files that would have done, but for their build id.
    pub other_builds: Vec<PathBuf>,
}

impl Found {
    pub fn has_any_build(&self) -> bool {
        self.binary.is_some() || !self.other_builds.is_empty()
    }
}

pub struct Search {
    pub sysroots: Vec<PathBuf>,
    pub build_id_cache: Option<PathBuf>,
}

impl Search {
    /// The file that was mapped from `path`.
    pub fn binary(
        &self,
        path: &Path,
        build_id: Option<&[u8]>,
        abi: &'static UserAbi,
        recording: &Recording,
    ) -> Found {
        let name = Path::new(path.file_name().unwrap_or_default());
        // A cross toolchain keeps in `lib` what a device has in `usr/lib/TRIPLET`.
        let in_sysroots = self
            .sysroots
            .iter()
            .flat_map(|root| [under(root, path), root.join("lib").join(name), root.join(name)]);
        let cached = build_id.into_iter().flat_map(|id| self.cached(id, "elf"));
        // A path that was recorded inside a sysroot starts with the place where that one was then.
        let tails =
            (2..path.iter().count()).map(|skipped| PathBuf::from_iter(path.iter().skip(skipped)));
        let moved = tails.flat_map(|tail| self.sysroots.iter().map(move |root| root.join(&tail)));
        let files =
            in_sysroots.chain(cached).chain([path.to_owned()]).chain(moved).map(Source::File);
        self.first_fit(files.map(|file| (file, build_id.as_slice())), path, abi, recording)
    }

    /// The vDSO that the recorded kernel gives to tasks of `abi`.
    pub fn vdso(&self, abi: &'static UserAbi, recording: &Recording) -> Found {
        let recorded = VDSO_NAMES.iter().filter_map(|&name| recording.metadata.build_ids.get(name));
        let ids: Vec<&[u8]> = recorded.map(|id| &id[..]).collect();
        let cached = ids.iter().flat_map(|id| self.cached(id, "vdso")).map(Source::File);
        let own = (!ids.is_empty() || is_this_kernel(recording)).then(host::vdso).flatten();

        // A 64-bit perf often notes its own vDSO's build id for a 32-bit task's.
        let checked = if abi.address_size == 8 { &ids[..] } else { &[] };
        let name = format!("vdso-{}.so", abi.name);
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
        abi: &'static UserAbi,
        recording: &Recording,
    ) -> Found {
        let mut found = Found::default();
        for (source, ids) in sources {
            let fits = |elf: &Elf| (abi.runs)(&elf.kind) && elf.kind.endian == recording.endian;
            let Some(elf) = Elf::open(source).filter(fits) else { continue };
            let own = elf.build_id.as_deref().unwrap_or_default();
            if ids.is_empty() || ids.iter().any(|id| padded(id) == padded(own)) {
                let debug_file = self.debug_file(&elf, path);
                found.binary = Some(Binary::new(elf, debug_file, abi));
                break;
            }
            if let Source::File(file) = elf.source {
                found.other_builds.push(file);
            }
        }
        found
    }

    /// The recorded kernel's `/proc/kallsyms`.
    pub fn kernel_symbols(&self, recording: &Recording) -> Option<Vec<u8>> {
        let path = Path::new("/proc/kallsyms");
        let saved = self.kernel_roots(recording).map(|root| under(root, path));
        let build_id = recording.metadata.kernel_build_id();
        let cached = build_id.into_iter().flat_map(|id| self.cached(id, "kallsyms"));
        let own = is_this_kernel(recording).then(|| path.to_owned());
        saved.chain(cached).chain(own).filter(|file| file.is_file()).find_map(|f| fs::read(f).ok())
    }

    fn kernel_roots(&self, recording: &Recording) -> impl Iterator<Item = &PathBuf> {
        self.sysroots.iter().filter(|root| !has_other_kernel(root, recording))
    }

    /// Where perf's build-id cache would have the `kind` file of `id`. Old caches have no folder.
    fn cached(&self, id: &[u8], kind: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entry = self.build_id_cache.as_ref().map(|cache| cache.join(id_path(id, "")));
        entry.map(|entry| [entry.join(kind), entry]).into_iter().flatten()
    }

    /// The separate debug file of `elf`, in the places where gdb and perf look.
    fn debug_file(&self, elf: &Elf, path: &Path) -> Option<Elf> {
        let roots = || self.sysroots.iter().map(PathBuf::as_path).chain([Path::new("/")]);
        let mut files = Vec::new();
        if let Some(id) = &elf.build_id {
            files
                .extend(roots().map(|root| root.join("usr/lib/debug").join(id_path(id, ".debug"))));
            files.extend(self.cached(id, "debug").take(1));
        }
        // The link is a file name, padding, and the CRC-32 of that file.
        let link = elf.contents(".gnu_debuglink").unwrap_or_default();
        let link = Bytes::new(&link, elf.kind.endian);
        if let (Some(name), Source::File(found)) =
            (as_path(link.c_string()).file_name(), &elf.source)
        {
            let beside = path.with_file_name(name);
            files.push(found.with_file_name(name));
            files.push(found.with_file_name(".debug").join(name));
            for root in roots() {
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
}

/// perf cuts a build id to 20 bytes, and old versions fill a shorter one up with zeros.
fn padded(id: &[u8]) -> [u8; 20] {
    std::array::from_fn(|index| id.get(index).copied().unwrap_or(0))
}

fn is_this_kernel(recording: &Recording) -> bool {
    recording.metadata.release.as_deref().is_some_and(host::has_release)
        && !has_other_kernel(Path::new("/"), recording)
}

/// Whether the kernel's ELF notes under `root` lack the recorded build id.
fn has_other_kernel(root: &Path, recording: &Recording) -> bool {
    let file = Some(root.join("sys/kernel/notes")).filter(|file| file.is_file());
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
