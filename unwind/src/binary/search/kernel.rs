//! Finds the recorded kernel's own files: its symbols, its modules and its vDSOs.

use std::iter;
use std::path::{Path, PathBuf};

use memchr::memmem;
use perf_regs_perf_data::{KernelFolder, KernelModule, Recording};

use super::debug::{self, open};
use super::places::{as_path, file_name, in_root, read_file, under};
use super::{Found, Search, if_for};
use crate::binary::elf::{Elf, Source};
use crate::binary::{Abi, host};

/// perf's names for the vDSO: its own, and a 32-bit task's if it is a 64-bit program itself.
const VDSO_NAMES: [&[u8]; 2] = [b"[vdso]", b"[vdso32]"];
const KALLSYMS: &str = "/proc/kallsyms";

/// Where distributions put a kernel's ELF file. `%` is its release.
const VMLINUX: [&str; 5] = [
    "boot/vmlinux-%",
    "usr/lib/debug/boot/vmlinux-%",
    "usr/lib/debug/lib/modules/%/vmlinux",
    "lib/modules/%/build/vmlinux",
    "boot/vmlinux",
];

/// The vDSO that the recorded kernel gives to tasks of `abi`.
pub fn vdso(search: &Search, abi: &'static dyn Abi, recording: &Recording) -> Found<Elf> {
    let recorded = VDSO_NAMES.iter().filter_map(|&name| recording.metadata.build_ids.get(name));
    let ids: Vec<&[u8]> = recorded.map(|id| &id[..]).collect();
    let cached = ids.iter().flat_map(|id| search.cached(id, "vdso")).map(Source::File);
    let own = (!ids.is_empty() || is_this_kernel(recording)).then(host::vdso).flatten();
    let far =
        ids.iter().flat_map(|id| search.index.with_id(id, Path::new("vdso"))).map(Source::File);

    // A 64-bit perf often notes its own vDSO's build id for a 32-bit task's.
    let checked = if abi.definition().address_size == 8 { &ids[..] } else { &[] };
    let name = KernelFolder::vdso_name(abi.definition().name);
    let saved = roots(search, recording).flat_map(|root| in_root(root, name.as_ref()));
    let is_compat = abi.definition().name == "i386" && is_this_kernel(recording);
    let compat = iter::once_with(|| is_compat.then(host::i386_vdso).flatten()).flatten();

    let sources = saved
        .map(|file| (Source::File(file), checked))
        .chain(cached.chain(own.map(Source::Memory)).map(|source| (source, &ids[..])))
        .chain(compat.map(|image| (Source::Memory(image), checked)))
        .chain(far.map(|source| (source, &ids[..])));
    let mut found = Found::default();
    for (source, ids) in sources {
        let Some(elf) = if_for(Elf::open(source), abi, recording) else { continue };
        if ids.is_empty() || ids.iter().any(|id| elf.has_id(id)) {
            return Found { binary: Some(elf), ..found };
        }
        found.other_builds.extend(elf.path().map(PathBuf::from));
    }
    found
}

/// Each copy of the recorded kernel's `/proc/kallsyms`, from whichever boot.
pub fn kallsyms<'a>(
    search: &'a Search,
    recording: &'a Recording,
) -> impl Iterator<Item = PathBuf> + 'a {
    let build_id = recording.metadata.kernel_build_id();
    let cached = build_id.into_iter().flat_map(|id| search.cached(id, "kallsyms"));
    let own = is_this_kernel(recording).then(|| KALLSYMS.into());
    kallsyms_in_sysroots(search, recording).chain(cached).chain(own)
}

pub fn kallsyms_in_sysroots<'a>(
    search: &'a Search,
    recording: &'a Recording,
) -> impl Iterator<Item = PathBuf> + 'a {
    roots(search, recording).flat_map(|root| in_root(root, KernelFolder::KALLSYMS.as_ref()))
}

/// The richest ELF file of the recorded kernel. Without a build id, it is one of the user's that
/// has the recorded release.
pub fn vmlinux(search: &Search, recording: &Recording) -> Option<Elf> {
    let (name, release) = (Path::new("vmlinux"), recording.metadata.release.as_deref());
    let paths = VMLINUX.map(|path| PathBuf::from(path.replace('%', release.unwrap_or_default())));
    let below = |root: &Path| paths.each_ref().map(|path| under(root, path));
    let Some(id) = build_id(search, recording) else {
        let given = search.roots.given.iter().flat_map(|root| below(root));
        let files = given.chain(search.index.named_like(name)).filter_map(open);
        return debug::richest(files.filter(|elf| release.is_some_and(|it| has_release(elf, it))));
    };
    let near = search.roots_and_host().flat_map(below).chain(debug::installed(search, &id));
    let files = near.chain(search.cached(&id, "elf")).chain(search.far(&id, name, "debuginfo"));
    debug::richest(files.filter_map(open).filter(|elf| elf.has_id(&id)))
}

fn has_release(vmlinux: &Elf, release: &str) -> bool {
    let banner = format!("Linux version {release} ");
    vmlinux.contents(".rodata").is_some_and(|data| memmem::find(&data, banner.as_bytes()).is_some())
}

/// The user's `System.map` files, but for those that something shows to be another kernel's.
pub fn system_maps<'a>(
    search: &'a Search,
    recording: &'a Recording,
) -> impl Iterator<Item = PathBuf> + 'a {
    const NAME: &str = "System.map";
    let own_name = format!("{NAME}-{}", recording.metadata.release.as_deref().unwrap_or_default());
    let id = build_id(search, recording);
    let mut files: Vec<_> = search.index.named_like(NAME.as_ref()).collect();
    files.retain(|file| file.ends_with(NAME) || file.ends_with(&own_name));
    files.sort_by_key(|file| file.ends_with(NAME));
    files.into_iter().filter(move |file| {
        let beside = open(file.with_file_name("vmlinux"));
        beside.is_none_or(|elf| match (&id, &recording.metadata.release) {
            (Some(id), _) => elf.has_id(id),
            (None, release) => release.as_ref().is_none_or(|it| has_release(&elf, it)),
        })
    })
}

/// The recorded build id, or else the one in the notes that `record` saved.
pub fn build_id(search: &Search, recording: &Recording) -> Option<Vec<u8>> {
    let noted = || {
        let notes = read_file(search.roots.beside.as_ref()?.path().join(KernelFolder::NOTES))?;
        let mut notes = perf_regs_perf_data::Bytes::new(&notes, recording.endian);
        loop {
            let (name, size, kind) = (notes.u32()? as usize, notes.u32()? as usize, notes.u32()?);
            let name = notes.take(name.next_multiple_of(4))?;
            let content = notes.take(size.next_multiple_of(4))?;
            if name == b"GNU\0" && kind == object::elf::NT_GNU_BUILD_ID.0 {
                return Some(content[..size].to_vec());
            }
        }
    };
    recording.metadata.kernel_build_id().map(Vec::from).or_else(noted)
}

/// The `.ko` file of a module.
pub fn module(search: &Search, module: &KernelModule, recording: &Recording) -> Option<Elf> {
    let path = as_path(&module.path);
    let id = module.build_id.as_ref().or(recording.metadata.build_ids.get(&module.path));
    let cached = id.into_iter().flat_map(|id| search.cached(id, "elf"));
    let own =
        (path.is_absolute() && (id.is_some() || is_this_kernel(recording))).then(|| path.into());
    let far = id.into_iter().flat_map(|id| search.far(id, file_name(path), "debuginfo"));
    let unpack = |file: PathBuf| open(file.clone()).or_else(|| Elf::unpack(&read_file(file)?));
    let mut files = search.in_sysroots(path).chain(cached).chain(own).chain(far).filter_map(unpack);
    files.find(|elf| elf.is_relocatable && id.is_none_or(|id| elf.has_id(id)))
}

fn roots<'a>(search: &'a Search, recording: &'a Recording) -> impl Iterator<Item = &'a PathBuf> {
    search.sysroots.iter().filter(|root| !has_other_kernel(root, recording))
}

fn is_this_kernel(recording: &Recording) -> bool {
    recording.metadata.release.as_deref().is_some_and(host::has_release)
        && (host::made(recording) || recording.metadata.kernel_build_id().is_some())
        && !has_other_kernel(Path::new("/"), recording)
}

/// Whether the kernel's ELF notes under `root` lack the recorded build id.
fn has_other_kernel(root: &Path, recording: &Recording) -> bool {
    let both = recording.metadata.kernel_build_id().zip(read_file(root.join(KernelFolder::NOTES)));
    both.is_some_and(|(id, notes)| !notes.windows(id.len()).any(|bytes| bytes == id))
}
