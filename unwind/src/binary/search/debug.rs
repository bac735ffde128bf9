//! Finds what stripping took from a binary: a debug file, an unstripped copy, or split DWARF.

use std::fs;
use std::path::{Path, PathBuf};

use perf_regs_perf_data::Bytes;

use super::Search;
use super::places::{as_path, file_name, id_path, under};
use crate::binary::elf::{Elf, Source};
use crate::binary::identity::has_same_code;

/// The largest debug file whose checksum is computed, for want of a build id.
const MAX_CHECKSUMMED: u64 = 1 << 30;

/// What a file can add to a binary, most valuable first. Nothing is richer than one with the first
/// two.
const RICHES: [&str; 3] = [".symtab", ".debug_info", ".debug_frame"];

fn riches(elf: &Elf) -> [bool; 3] {
    RICHES.map(|name| elf.section(name).is_some())
}

fn is_richest(elf: &Elf) -> bool {
    matches!(riches(elf), [true, true, _])
}

/// The richest of `files`, which are taken only until none can be richer.
pub(super) fn richest(files: impl Iterator<Item = Elf>) -> Option<Elf> {
    let mut best: Option<Elf> = None;
    for elf in files {
        if is_richest(&elf) {
            return Some(elf);
        }
        best = best.filter(|best| riches(best) >= riches(&elf)).or(Some(elf));
    }
    best
}

pub(super) fn open(file: PathBuf) -> Option<Elf> {
    Elf::open(Source::File(file))
}

/// The richest other file of the same build as `elf`, which was recorded at `path`.
pub fn debug_file(search: &Search, elf: &Elf, path: &Path) -> Option<Elf> {
    if is_richest(elf) {
        return None;
    }
    // The link is a file name, padding, and the CRC-32 of that file.
    let link = elf.contents(".gnu_debuglink").unwrap_or_default();
    let link = Bytes::new(&link, elf.kind.endian);
    let checksum = link.rest.last_chunk().map(|&bytes| link.endian.u32(bytes));
    let (name, linked) = (file_name(path), as_path(link.c_string()).file_name().map(Path::new));

    let with_suffix = name.with_added_extension("debug");
    let names = linked.into_iter().chain([name, &*with_suffix]);
    let near = names.flat_map(|name| beside(search, elf, path, name));
    let near = near.chain(search.in_sysroots(path));
    let adds_something =
        |other: &Elf| riches(other).iter().zip(riches(elf)).any(|it| *it.0 && !it.1);

    let Some(id) = &elf.build_id else {
        let far = search
            .index
            .named_like(name)
            .chain(linked.into_iter().flat_map(|it| search.index.named(it)));
        let has_checksum = |other: &Elf| {
            checksum.is_some()
                && other.read(0, MAX_CHECKSUMMED).map(|all| crc32fast::hash(&all)) == checksum
        };
        let is_same_build = |other: &Elf| {
            if other.has_code() { has_same_code(other, elf) } else { has_checksum(other) }
        };
        return richest(
            near.chain(far).filter_map(open).filter(adds_something).filter(is_same_build),
        );
    };
    let copies = search.cached(id, "elf").into_iter().chain([path.into()]);
    let files =
        installed(search, id).chain(near).chain(copies).chain(search.far(id, name, "debuginfo"));
    richest(
        files
            .filter_map(open)
            .filter(|other| other.build_id == elf.build_id)
            .filter(adds_something),
    )
}

/// Where gdb and perf look for a file of this name that belongs to the binary.
fn beside(search: &Search, elf: &Elf, path: &Path, name: &Path) -> Vec<PathBuf> {
    let folders =
        |path: &Path| [path.with_file_name(name), path.with_file_name(".debug").join(name)];
    let mut files = Vec::from_iter(elf.path().into_iter().flat_map(folders));
    let [plain, hidden] = folders(path);
    let installed = Path::new("usr/lib/debug").join(plain.strip_prefix("/").unwrap_or(&plain));
    for root in search.roots_and_host() {
        files.extend([&plain, &hidden, &installed].map(|path| under(root, path)));
    }
    files
}

/// Where a package or perf would have put the debug file of this build.
pub(super) fn installed(search: &Search, id: &[u8]) -> impl Iterator<Item = PathBuf> {
    let path = Path::new("usr/lib/debug").join(id_path(id, ".debug"));
    let cached = search.cached(id, "debug").into_iter().filter(|file| file.ends_with("debug"));
    search.roots_and_host().map(move |root| under(root, &path)).chain(cached)
}

/// The file that `dwz` made of what the debug file `elf` has in common with others.
pub fn shared_file(search: &Search, elf: &Elf) -> Option<Elf> {
    let (path, id) = shared_file_link(elf)?;
    let in_sysroots = search.in_sysroots(&path).filter(|_| path.is_absolute());
    // A relative path counts from the debug file itself, and not from a link to it.
    let own = elf.path().and_then(|own| fs::canonicalize(own).ok());
    let near = in_sysroots.chain(own.map(|own| own.with_file_name("").join(&path)));
    let far =
        search.index.named(file_name(&path)).chain(search.far(&id, file_name(&path), "debuginfo"));
    let has_id = |shared: &Elf| {
        shared.build_id.as_ref() == Some(&id)
            || shared_file_link(shared).is_some_and(|own| own.1 == id)
    };
    installed(search, &id).chain(near).chain(far).filter_map(open).find(has_id)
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

/// The files that may be the `.dwo` or `.dwp` file that the compiler or the packer called `wanted`.
/// It belongs to the debug file `elf` of the binary that was recorded at `path`.
pub fn split_files<'a>(
    search: &'a Search,
    elf: &Elf,
    path: &Path,
    wanted: &'a Path,
) -> impl Iterator<Item = Elf> + 'a {
    let name = file_name(wanted);
    let near = [wanted.to_owned()].into_iter().chain(beside(search, elf, path, name));
    near.chain(search.in_sysroots(wanted)).chain(search.index.named(name)).filter_map(open)
}
