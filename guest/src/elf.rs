//! Whether a program can run on a target, and which shared libraries it needs.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use fs_err as fs;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::read::{ReadCache, ReadRef};
use object::{Endianness, FileKind};
use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::target::{ElfKind, UserAbi};
use perf_regs_uapi::Endian;

/// Where systems keep their libraries, below the root; each may have a subfolder for the triple.
const LIBRARY_FOLDERS: [&str; 6] = ["lib", "usr/lib", "lib64", "usr/lib64", "lib32", "usr/lib32"];

/// What the loader reads of an ELF file.
pub(crate) struct Elf {
    pub kind: ElfKind,
    loadable: bool,
    pub interpreter: Option<PathBuf>,
    pub needed: Vec<String>,
    /// Its run path.
    pub search: Vec<PathBuf>,
}

/// A file that a program needs: where the loader looks for it, and where the host has it.
pub(crate) enum Dependency {
    Interpreter { path: PathBuf, host: PathBuf },
    Library { name: String, host: PathBuf },
}

impl Elf {
    pub fn read(path: &Path) -> Result<Self> {
        let data = ReadCache::new(std::fs::File::open(path)?);
        let folder =
            fs::canonicalize(path)?.parent().unwrap_or(Path::new("/")).display().to_string();
        match FileKind::parse(&data) {
            Ok(FileKind::Elf32) => Self::parse::<FileHeader32<_>>(&data, &folder),
            Ok(FileKind::Elf64) => Self::parse::<FileHeader64<_>>(&data, &folder),
            _ => {
                return Err(anyhow!(
                    "it is not an ELF program, and has no #! line: check the path, or add that line"
                ));
            }
        }
        .context("it is a damaged ELF file: build it again")
    }

    fn parse<'a, H: FileHeader<Endian = Endianness>>(
        data: impl ReadRef<'a>,
        origin: &str,
    ) -> Result<Self> {
        let header = H::parse(data)?;
        let e = header.endian()?;
        let endian = if header.is_big_endian() { Endian::Big } else { Endian::Little };
        let (machine, wide, flags) =
            (header.e_machine(e).0, header.is_type_64(), header.e_flags(e).0);
        let mut this = Self {
            kind: ElfKind { machine, wide, endian, flags, flag_mask: u32::MAX },
            loadable: [elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(e)),
            interpreter: None,
            needed: Vec::new(),
            search: Vec::new(),
        };
        let segments = header.program_headers(e, data)?;
        let loads = || segments.iter().filter(|segment| segment.p_type(e) == elf::PT_LOAD);
        let length = data.len().unwrap_or(0);
        ensure!(
            loads()
                .map(|s| s.file_range(e))
                .all(|(at, size)| size == 0 || at.saturating_add(size) <= length),
            "it is cut short"
        );

        for segment in segments {
            if let Some(path) = segment.interpreter(e, data)? {
                this.interpreter = Some(OsStr::from_bytes(path).into());
            }
            let entries = segment.dynamic(e, data)?.unwrap_or_default();
            let tagged = |tag| entries.iter().filter(move |entry| entry.d_tag(e) == tag);
            let Some(address) = tagged(elf::DT_STRTAB).next().map(|entry| entry.d_val(e).into())
            else {
                continue;
            };
            let start = loads().find_map(|segment| {
                let (at, size) = segment.file_range(e);
                let within = u64::checked_sub(address, segment.p_vaddr(e).into())?;
                (within < size).then(|| at + within)
            });
            let strings = start.context("its strings are nowhere")?;
            let text = |entry: &H::Dyn| -> Result<String> {
                let bytes = data
                    .read_bytes_at_until(strings.saturating_add(entry.d_val(e).into())..length, 0)
                    .ok();
                Ok(String::from_utf8_lossy(bytes.context("a name is out of bounds")?).into_owned())
            };
            this.needed = tagged(elf::DT_NEEDED).map(text).collect::<Result<_>>()?;
            for list in tagged(elf::DT_RUNPATH).chain(tagged(elf::DT_RPATH)) {
                let list = text(list)?.replace("${ORIGIN}", origin).replace("$ORIGIN", origin);
                this.search.extend(std::env::split_paths(&list));
            }
        }
        Ok(this)
    }

    fn is(&self, abi: &UserAbi) -> bool {
        ElfKind {
            flags: self.kind.flags & abi.elf.flag_mask,
            flag_mask: abi.elf.flag_mask,
            ..self.kind
        } == abi.elf
    }

    /// A target that runs it.
    pub fn home(&self) -> Option<&'static Target> {
        Target::ALL.iter().find(|target| target.abis.iter().any(|abi| self.is(abi)))
    }

    /// The file at `path`, if it is for `abi`.
    pub fn library(path: &Path, abi: &UserAbi) -> Option<Self> {
        Self::read(path).ok().filter(|elf| elf.is(abi))
    }

    /// The first library for `abi` with this name in `folders`, and its real path.
    pub fn find(
        name: &str,
        folders: &[PathBuf],
        abi: &UserAbi,
        sysroots: &[PathBuf],
    ) -> Option<(PathBuf, Self)> {
        let mut paths = folders.iter().map(|folder| within_sysroot(folder.join(name), sysroots));
        paths.find_map(|path| Some((fs::canonicalize(&path).ok()?, Self::library(&path, abi)?)))
    }

    /// The ABI under which `target` would run it.
    pub fn abi(&self, target: &Target) -> Result<&'static UserAbi> {
        ensure!(self.loadable, "it is an ELF file, but not a linked program");
        target.abis.iter().find(|abi| self.is(abi)).with_context(|| {
            let cpu = self.home().map_or("another CPU", |home| home.name);
            format!(
                "it is built for {cpu}, not {}: compile it with {}",
                target.name,
                target.native().tool("gcc")
            )
        })
    }

    /// Its interpreter and all its libraries, from its own search path, `sysroots` or the
    /// toolchain.
    pub fn dependencies(self, abi: &UserAbi, sysroots: &[PathBuf]) -> Result<Vec<Dependency>> {
        let mut folders = [self.search, library_folders(abi, sysroots)].concat();
        let find = |name: &str, folders: &[PathBuf]| {
            let in_toolchain =
                || abi.library(name).and_then(|it| Some((it.clone(), Self::library(&it, abi)?)));
            Self::find(name, folders, abi, sysroots).or_else(in_toolchain).with_context(|| {
                format!("it needs {name}, which the guest lacks: pass --sysroot with a folder that has it, or link with -static")
            })
        };

        let mut found = Vec::new();
        if let Some(path) = self.interpreter {
            // A toolchain can keep it apart from the libraries, as n64's is in lib64.
            let in_toolchain = abi.library(&format!("..{}", path.display()));
            folders.extend(in_toolchain.and_then(|file| Some(file.parent()?.to_owned())));
            let (host, _) =
                find(&path.file_name().unwrap_or_default().to_string_lossy(), &folders)?;
            found.push(Dependency::Interpreter { path, host });
        }
        let (mut wanted, mut seen) = (self.needed, BTreeSet::new());
        while let Some(name) = wanted.pop() {
            if seen.insert(name.clone()) {
                let (host, library) = find(&name, &folders)?;
                wanted.extend(library.needed);
                folders.extend(library.search);
                found.push(Dependency::Library { name, host });
            }
        }
        Ok(found)
    }
}

/// Where `sysroots` may keep libraries for `abi`.
pub(crate) fn library_folders(abi: &UserAbi, sysroots: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for root in sysroots {
        folders.push(root.clone());
        for folder in LIBRARY_FOLDERS.map(|folder| root.join(folder)) {
            folders.extend([folder.join(abi.toolchain.replace("i686", "i386")), folder]);
        }
    }
    folders
}

/// In a device's root file system, an absolute link means that root and not the host's.
fn within_sysroot(path: PathBuf, sysroots: &[PathBuf]) -> PathBuf {
    let rerooted = || {
        let root = sysroots.iter().find(|root| path.starts_with(root))?;
        Some(root.join(fs::read_link(&path).ok()?.strip_prefix("/").ok()?))
            .filter(|path| path.exists())
    };
    rerooted().unwrap_or(path)
}
