//! Finds a job's program, and sees to it that the guest has what the program needs to start.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::tools;

use super::Job;
use crate::elf::{Dependency, Elf, library_folders};
use crate::tree::Node;

/// As much of a script as Linux reads, and as many scripts as it lets interpret one another.
const FIRST_LINE: u64 = 256;
const MAX_SCRIPTS: u32 = 5;

impl Job {
    /// Puts in the guest, with their libraries, those of `words` that name programs for this
    /// target.
    pub fn programs_among(&mut self, words: &[impl AsRef<Path>]) -> Result<()> {
        for path in words.iter().map(AsRef::as_ref).filter(|path| path.is_file()) {
            let is_copied = self.files.get(&self.folder.join(path)).is_some_and(|it| !it.from_root);
            if (is_copied || !self.is_roots(path))
                && Elf::read(path).is_ok_and(|elf| elf.abi(self.target).is_ok())
            {
                self.hosts_program(path)
                    .with_context(|| format!("cannot run {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Makes sure that the guest can start a program or a script, and returns its path there.
    ///
    /// Without a root, a bare name is looked for in the working folder, then on the host's `PATH`.
    /// With one, it is looked for on the root's `PATH`, then in the working folder.
    pub fn program(&mut self, name: &Path) -> Result<PathBuf> {
        self.find_program(name).with_context(|| format!("cannot run {}", name.display()))
    }

    fn find_program(&mut self, name: &Path) -> Result<PathBuf> {
        let is_bare = !name.as_os_str().as_bytes().contains(&b'/');
        if self.root.is_none() {
            let on_path = (is_bare && !name.is_file()).then(|| tools::on_path(name)).flatten();
            return self.hosts_program(on_path.as_deref().unwrap_or(name));
        }
        let in_guest = match self.on_path(name) {
            Some(path) if is_bare => path,
            _ if self.is_roots(name) => name.to_owned(),
            _ if name.is_file() || !is_bare => return self.hosts_program(name),
            _ => bail!(self.not_on_path("it")),
        };
        let node = self.files.get(&in_guest).filter(|_| self.files.on_host(&in_guest).is_some());
        let node = node.context(
            "the root has no such file: check the path, or bring the host's file with --copy",
        )?;
        ensure!(
            !node.from_root || node.permissions & 0o111 != 0,
            "it is not executable: chmod +x it in the root"
        );
        self.files.make_executable(&in_guest);
        self.provide_for(&in_guest, 0)?;
        Ok(in_guest)
    }

    /// Whether `path` means the root's file and not the host's, as `/bin/ls` does.
    fn is_roots(&self, path: &Path) -> bool {
        let is_near = path.starts_with(&self.folder) && self.folder != Path::new("/");
        self.root.is_some() && path.is_absolute() && (self.files.get(path).is_some() || !is_near)
    }

    fn on_path(&self, name: &Path) -> Option<PathBuf> {
        let search_path = self.search_path();
        let mut paths =
            std::env::split_paths(&search_path).map(|it| self.folder.join(it).join(name));
        paths.find(|path| self.files.on_host(path).is_some())
    }

    fn not_on_path(&self, what: &str) -> String {
        if ["/bin", "/usr/bin"].iter().all(|folder| self.files.get(Path::new(folder)).is_none()) {
            return "the root has no /bin or /usr/bin at its top: check --root".to_owned();
        }
        format!("{what} is not on the root's PATH: add it to the root, or set --env PATH=FOLDERS")
    }

    fn hosts_program(&mut self, path: &Path) -> Result<PathBuf> {
        ensure!(path.is_file(), "there is no such file: check the path");
        // The wrong CPU is the first thing to hear of, also if the file is too large.
        if let Ok(elf) = Elf::read(path) {
            elf.abi(self.target)?;
        }
        let to = self.copy(path)?;
        self.files.make_executable(&to);
        self.provide_for(&to, 0)?;
        Ok(to)
    }

    /// Adds or checks what the guest's file at `path` needs. It is the interpreter of `depth`
    /// scripts.
    fn provide_for(&mut self, path: &Path, depth: u32) -> Result<()> {
        let host = self.files.on_host(path).context("it is not a file")?.to_owned();
        let mut start = Vec::new();
        fs_err::File::open(&host)?.take(FIRST_LINE).read_to_end(&mut start)?;
        if let Some(rest) = start.strip_prefix(b"#!") {
            ensure!(depth < MAX_SCRIPTS, "its #! lines lead only to other scripts: mend them");
            return self.provide_for_script(rest, depth);
        }
        let elf = Elf::read(&host)?;
        let from_root = self.files.get(path).is_some_and(|node| node.from_root);
        let abi = match (elf.abi(self.target), elf.home()) {
            (Err(_), Some(home)) if from_root && home.name != self.target.name => {
                bail!("the root is built for {0}: name {0} as the target", home.name)
            }
            (abi, _) => abi?,
        };
        if self.root.is_some() {
            return self.provide_in_root(elf, abi, from_root);
        }
        elf.dependencies(abi, &self.sysroots)?.into_iter().try_for_each(|it| self.dependency(it))
    }

    /// `rest` is what follows its `#!`.
    fn provide_for_script(&mut self, rest: &[u8], depth: u32) -> Result<()> {
        let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
        ensure!(
            !line.ends_with(b"\r"),
            "its #! line ends in CRLF, and Linux takes the CR as part of it: save it with LF line ends"
        );
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let mut words = words.map(|word| Path::new(OsStr::from_bytes(word)));
        let named = words.next().context("its #! line names no interpreter: add one")?;
        let mut interpreters = vec![self.folder.join(named)];
        if self.files.on_host(&interpreters[0]).is_none() {
            let named = named.display();
            bail!(match self.root {
                Some(_) => format!(
                    "its interpreter {named} is not in the root: add it, or change the #! line"
                ),
                None => format!(
                    "it is a script, not an ELF program, and the guest has no {named}: pass --root with a root file system that has it"
                ),
            });
        }
        let is_plain = |word: &&Path| {
            word.to_str().is_some_and(|it| !it.starts_with('-') && !it.contains('='))
        };
        if let Some(name) = words.next().filter(is_plain).filter(|_| named.ends_with("env")) {
            let what = format!("its interpreter {}", name.display());
            interpreters.push(self.on_path(name).with_context(|| self.not_on_path(&what))?);
        }
        interpreters.iter().try_for_each(|path| {
            self.provide_for(path, depth + 1)
                .with_context(|| format!("cannot run its interpreter {}", path.display()))
        })
    }

    /// A root's loader has its own idea of where libraries are, so one counts wherever it is in the
    /// guest. The toolchain's are never added: they are made for another build of the C library.
    fn provide_in_root(&mut self, elf: Elf, abi: &UserAbi, from_root: bool) -> Result<()> {
        if let Some(loader) = elf.interpreter.as_ref().filter(|it| self.files.on_host(it).is_none())
        {
            bail!(
                "its loader {} is not in the root: build it with the root's toolchain, or link with -static",
                loader.display()
            );
        }
        // The run path of the root's own program does not mean the host's folders.
        let run_path = if from_root { &[] } else { &elf.search[..] };
        let folders = [run_path, &library_folders(abi, &self.sysroots)].concat();
        let (mut wanted, mut seen) = (elf.needed, BTreeSet::new());
        while let Some(name) = wanted.pop() {
            // musl's loader is its C library too, and answers to that one's names.
            let is_loader = name.starts_with("libc.")
                && elf
                    .interpreter
                    .as_ref()
                    .is_some_and(|it| it.to_string_lossy().contains("ld-musl"));
            if is_loader || !seen.insert(name.clone()) {
                continue;
            }
            let in_guest = |from_root: bool| {
                let is_it = |(path, node): &(&PathBuf, &Node)| {
                    node.from_root == from_root && path.file_name() == Path::new(&name).file_name()
                };
                let mut files = self.files.nodes.iter().filter(is_it);
                files.find_map(|(path, _)| Elf::library(self.files.on_host(path)?, abi))
            };
            let (roots, copied) = (in_guest(true), in_guest(false));
            let library = match (roots, Elf::find(&name, &folders, abi, &self.sysroots), copied) {
                (Some(library), ..) | (None, None, Some(library)) => library,
                (None, Some((host, library)), _) => {
                    self.dependency(Dependency::Library { name, host })?;
                    library
                }
                (None, None, None) => bail!(
                    "it needs {name}, which is not in the root: add it, or pass --sysroot with a folder that has it"
                ),
            };
            wanted.extend(library.needed);
        }
        Ok(())
    }

    fn dependency(&mut self, dependency: Dependency) -> Result<()> {
        let (link, host) = match dependency {
            Dependency::Interpreter { path, host } => (self.mirror(&path), host),
            Dependency::Library { name, host } => {
                let folder = host.parent().unwrap_or(&host).to_owned();
                let link = self.mirror(&folder.join(name));
                if !self.library_folders.contains(&folder) {
                    self.library_folders.push(folder);
                }
                (link, host)
            }
        };
        let to = self.copy(&host)?;
        self.files.link(&link, &to);
        Ok(())
    }
}
