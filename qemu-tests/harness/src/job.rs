//! What a guest is to do: files to have, programs to run, files to send back.
//!
//! The guest mirrors the host. A file has the path that it has on the host and programs start in
//! the host's working folder, so arguments mean the same, and a recording names the host's files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use perf_regs_init::{BIN, Encoder, Kind};
use perf_regs_kernel_build::{Target, tools};

use crate::elf::{Dependency, Elf};
use crate::initramfs::Initramfs;

/// One boot's work.
#[derive(Clone)]
pub struct Job {
    target: &'static Target,
    sysroots: Vec<PathBuf>,
    folder: PathBuf,
    library_folders: Vec<PathBuf>,
    steps: Vec<(Kind, Vec<u8>)>,
    pub(crate) files: Initramfs,
    pub(crate) fetches: Vec<PathBuf>,
}

impl Job {
    /// An empty job. Shared libraries are looked for in `sysroots`, then in the cross toolchain.
    pub fn new(target: &'static Target, sysroots: &[PathBuf]) -> Result<Self> {
        for root in sysroots {
            ensure!(root.is_dir(), "the sysroot {} is not a folder", root.display());
        }
        let folder = std::env::current_dir().context("the working folder is gone")?;
        let mut files = Initramfs::new(target.machine.memory_mib);
        files.folder(&folder);
        let (sysroots, library_folders) = (sysroots.to_vec(), Vec::new());
        Ok(Self {
            target,
            sysroots,
            folder,
            library_folders,
            steps: Vec::new(),
            files,
            fetches: Vec::new(),
        })
    }

    /// The absolute form of `path`. The folders that it passes through are made in the guest.
    fn mirror(&mut self, path: &Path) -> PathBuf {
        let mut absolute = PathBuf::new();
        for part in self.folder.join(path).components() {
            if part == Component::ParentDir {
                self.files.folder(&absolute);
                absolute.pop();
            } else {
                absolute.push(part);
            }
        }
        absolute
    }

    /// Puts a file or folder in the guest. A program among the files is only a file.
    pub fn copy(&mut self, path: &Path) -> Result<PathBuf> {
        let to = self.mirror(path);
        self.files
            .copy(path, &to)
            .with_context(|| format!("cannot copy {} to the guest", path.display()))?;
        Ok(to)
    }

    /// Puts in the guest, with their libraries, those of `words` that name programs for this target.
    pub fn programs_among(&mut self, words: &[impl AsRef<Path>]) -> Result<()> {
        for path in words.iter().map(AsRef::as_ref).filter(|path| path.is_file()) {
            if Elf::read(path).is_ok_and(|elf| elf.abi(self.target).is_ok()) {
                self.program(path)?;
            }
        }
        Ok(())
    }

    /// Puts a program in the guest with its libraries, and returns its path there. A bare name is
    /// looked for in the working folder, then on the host's `PATH`.
    pub fn program(&mut self, name: &Path) -> Result<PathBuf> {
        let mut add = || {
            let bare = !name.as_os_str().as_bytes().contains(&b'/') && !name.is_file();
            let path = bare.then(|| tools::on_path(name)).flatten().unwrap_or(name.to_owned());
            ensure!(path.is_file(), "there is no such file: check the path");
            let elf = Elf::read(&path)?;
            let abi = elf.abi(self.target)?;
            for dependency in elf.dependencies(abi, &self.sysroots)? {
                self.dependency(dependency)?;
            }
            let to = self.copy(&path)?;
            self.files.make_executable(&to);
            Ok(to)
        };
        add().with_context(|| format!("cannot run {}", name.display()))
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

    /// Puts a static program of ours on the guest's `PATH` as `name`.
    pub fn tool(&mut self, name: &str, host: &Path) -> Result<()> {
        self.files.copy(host, &Path::new(BIN).join(name))
    }

    /// Adds a step: a program in the guest, and its arguments. Its input is empty.
    pub fn run(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) {
        self.step(Kind::Run, words);
    }

    /// Adds a step whose input is the output of the step before.
    pub fn pipe(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) {
        self.step(Kind::Pipe, words);
    }

    fn step(&mut self, kind: Kind, words: impl IntoIterator<Item: AsRef<OsStr>>) {
        let words: Vec<_> =
            words.into_iter().map(|word| word.as_ref().as_bytes().to_vec()).collect();
        self.steps.push((kind, words.join(&0)));
    }

    /// Brings a file or folder back after the last step, to the same path on the host.
    pub fn fetch(&mut self, path: &Path) {
        let path = self.mirror(path);
        // A local program would find these folders, so the guest's should too.
        if let Some(folder) = path.ancestors().find(|folder| folder.is_dir()) {
            self.files.folder(folder);
        }
        self.fetches.push(path);
    }

    /// The job as the guest's first process reads it.
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let libraries = std::env::join_paths(&self.library_folders)?;
        let mut variables = vec![format!("PATH={BIN}"), "HOME=/tmp".to_owned()];
        variables.extend(
            (!libraries.is_empty()).then(|| format!("LD_LIBRARY_PATH={}", libraries.display())),
        );

        let mut encoder = Encoder::default();
        let mut text = encoder.line(Kind::Folder, self.folder.as_os_str().as_bytes());
        text.extend(
            variables.iter().map(|variable| encoder.line(Kind::Variable, variable.as_bytes())),
        );
        text.extend(self.steps.iter().map(|(kind, words)| encoder.line(*kind, words)));
        text.extend(
            self.fetches.iter().map(|path| encoder.line(Kind::Fetch, path.as_os_str().as_bytes())),
        );
        Ok(text.into_bytes())
    }
}
