//! What a guest is to do: files to have, programs to run, files to send back.
//!
//! The guest mirrors the host. A file has the path that it has on the host and programs start in
//! the host's working folder, so arguments mean the same, and a recording names the host's files.

mod program;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use perf_regs_init::{BIN, Control, Encoder, Kind, Label};
use perf_regs_kernel_build::Target;

use crate::fetch::{Fetch, Purpose};
use crate::memory::Memory;
use crate::root;
use crate::tree::Tree;

/// With a user's root: the `PATH` that init systems give, and where our own programs go.
const ROOT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const ROOT_TOOLS: &str = "/.perf-regs/bin";

/// One boot's work.
#[derive(Clone)]
pub struct Job {
    target: &'static Target,
    root: Option<PathBuf>,
    sysroots: Vec<PathBuf>,
    folder: PathBuf,
    library_folders: Vec<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    steps: Vec<(Label, Vec<u8>)>,
    pub(crate) files: Tree,
    pub(crate) fetches: Vec<Fetch>,
}

impl Job {
    /// An empty job. Shared libraries are looked for in `sysroots`, then in the cross toolchain.
    pub fn new(target: &'static Target, sysroots: &[PathBuf]) -> Result<Self> {
        Self::on_system(target, sysroots, None, None)
    }

    /// The same, for a guest with this root file system (a folder or a tarball) and this memory.
    pub fn on_system(
        target: &'static Target,
        sysroots: &[PathBuf],
        root: Option<&Path>,
        memory_mib: Option<u64>,
    ) -> Result<Self> {
        for root in sysroots {
            ensure!(root.is_dir(), "the sysroot {} is not a folder", root.display());
        }
        let folder = std::env::current_dir().context("the working folder is gone")?;
        let mut files = Tree::new(Memory::new(target, memory_mib)?);
        let mut read = |path: &Path| -> Result<_> {
            let path = std::fs::canonicalize(path)?;
            root::read(&path, &mut files).map(|()| path)
        };
        let root = root
            .map(|path| {
                read(path).with_context(|| format!("cannot use {} as the root", path.display()))
            })
            .transpose()?;
        files.furnish();
        files.folder(&folder);
        let (library_folders, variables, steps, fetches) = Default::default();
        let sysroots = sysroots.to_vec();
        Ok(Self {
            target,
            root,
            sysroots,
            folder,
            library_folders,
            variables,
            steps,
            files,
            fetches,
        })
    }

    /// The absolute form of `path` in the guest, without `..`. The folders that it passes through
    /// are made there, and so is a link of the host's that a `..` follows.
    fn mirror(&mut self, path: &Path) -> PathBuf {
        without_parents(&self.folder.join(path), |folder| {
            if let Ok(real) = folder.canonicalize()
                && self.files.get(folder).is_none()
                && self.files.resolve(folder) != self.files.resolve(&real)
            {
                self.files.link(folder, &real);
            }
            self.files.folder(folder);
            self.files.resolve(folder)
        })
    }

    /// Puts a file or folder in the guest. A program among the files is only a file.
    pub fn copy(&mut self, path: &Path) -> Result<PathBuf> {
        let to = self.mirror(path);
        self.files
            .copy(path, &to)
            .with_context(|| format!("cannot copy {} to the guest", path.display()))?;
        Ok(to)
    }

    /// The folder or tarball that is the guest's root.
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    fn tools_folder(&self) -> &'static Path {
        Path::new(if self.root.is_some() { ROOT_TOOLS } else { BIN })
    }

    /// Puts a static program of ours on the guest's `PATH` as `name`.
    pub fn tool(&mut self, name: &str, host: &Path) -> Result<()> {
        self.files.copy(host, &self.tools_folder().join(name))
    }

    /// Sets a variable in every step's environment. Do it before adding programs.
    pub fn set_variable(&mut self, name: &OsStr, value: &OsStr) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    fn variable(&self, name: &str) -> Option<&OsString> {
        self.variables.iter().rfind(|(other, _)| other == name).map(|(_, value)| value)
    }

    fn search_path(&self) -> OsString {
        let usual =
            if self.root.is_some() { format!("{ROOT_TOOLS}:{ROOT_PATH}") } else { BIN.into() };
        self.variable("PATH").cloned().unwrap_or(usual.into())
    }

    /// Adds a step: a program in the guest, and its arguments. Its input is empty.
    pub fn run(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) {
        self.step(Kind::Run, words);
    }

    /// Adds a step whose input is the output of the step before.
    pub fn pipe(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) {
        self.step(Kind::Pipe, words);
    }

    /// Gives the next step our own input. Only one step can have it.
    pub fn pass_stdin(&mut self) {
        self.control(Control::Stdin, "");
    }

    pub(crate) fn step(
        &mut self,
        label: impl Into<Label>,
        words: impl IntoIterator<Item: AsRef<OsStr>>,
    ) {
        let mut words: Vec<OsString> = words.into_iter().map(|word| word.as_ref().into()).collect();
        if let Some(program) = words.first_mut() {
            *program = self.tools_folder().join(&program).into();
        }
        self.steps.push((label.into(), words.join(OsStr::new("\0")).into_encoded_bytes()));
    }

    fn control(&mut self, control: Control, text: &str) {
        self.steps.push((control.into(), text.into()));
    }

    /// How many programs it runs so far.
    pub(crate) fn step_count(&self) -> usize {
        self.steps.iter().filter(|(label, _)| matches!(label, Label::Kind(_))).count()
    }

    /// Brings back what the guest has changed in a file or folder, to the same path on the host.
    /// A part of the root, such as `/var/log`, comes back below the working folder instead.
    pub fn fetch(&mut self, path: &Path) {
        let guest = self.mirror(path);
        let nearest = guest.ancestors().find_map(|path| self.files.get(path));
        let is_shared = guest.starts_with(&self.folder) || guest.starts_with("/tmp");
        if !is_shared && nearest.is_some_and(|node| node.from_root) {
            let host = self.folder.join(guest.strip_prefix("/").unwrap_or(&guest));
            return self.fetches.push(Fetch { guest, host, purpose: Purpose::Everything });
        }
        // A local program would find these folders, so the guest's should too.
        if let Some(folder) = guest.ancestors().find(|folder| folder.is_dir()) {
            self.files.folder(folder);
        }
        let real = |folder: &Path| folder.canonicalize().unwrap_or(folder.to_owned());
        let host = without_parents(&self.folder.join(path), real);
        self.fetches.push(Fetch { host, guest, purpose: Purpose::Changes });
    }

    /// Fails if the files do not fit the guest, or a result would be written into the root. A guest
    /// checks this too, but only once its kernel has been built.
    pub fn check(&self) -> Result<()> {
        self.fetches.iter().try_for_each(|fetch| self.check_result(&fetch.host))?;
        self.files.check_room()
    }

    /// Fails if `path` is in the root.
    pub fn check_result(&self, path: &Path) -> Result<()> {
        let real = self.folder.join(path).ancestors().find_map(|path| path.canonicalize().ok());
        ensure!(
            !real.zip(self.root.as_ref()).is_some_and(|(real, root)| real.starts_with(root)),
            "{} is in the root, which is never written to: name a place outside it",
            path.display()
        );
        Ok(())
    }

    /// The job as the guest's first process reads it.
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        // A later variable takes the place of an earlier one.
        let mut variables =
            vec![("HOME".into(), "/tmp".into()), ("PATH".into(), self.search_path())];
        variables.extend(self.variables.iter().cloned());
        if !self.library_folders.is_empty() {
            let users =
                self.variable("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
            let folders = std::env::join_paths(users.chain(self.library_folders.iter().cloned()))?;
            variables.push(("LD_LIBRARY_PATH".into(), folders));
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();

        let mut encoder = Encoder::default();
        let mut text = encoder.line(Kind::Folder, self.folder.as_os_str().as_bytes());
        text += &encoder.line(Control::Clock, now.to_string().as_bytes());
        for (name, value) in &variables {
            text += &encoder.line(Kind::Variable, &[name.as_bytes(), value.as_bytes()].join(&b'='));
        }
        text.extend(self.steps.iter().map(|(label, bytes)| encoder.line(*label, bytes)));
        for fetch in &self.fetches {
            text += &encoder.line(Kind::Fetch, fetch.guest.as_os_str().as_bytes());
        }
        Ok(text.into_bytes())
    }
}

/// Takes each `..` out of `path`. It leads above the folder that `real` gives for what is before
/// it.
fn without_parents(path: &Path, mut real: impl FnMut(&Path) -> PathBuf) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            result = real(&result);
            result.pop();
        } else {
            result.push(part);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_after_a_link_is_the_one_that_the_host_means() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().canonicalize().unwrap().join(name);
        std::fs::create_dir_all(path("far/in")).unwrap();
        std::os::unix::fs::symlink("far/in", path("link")).unwrap();
        for name in ["out", "far/out", "far/in/file"] {
            std::fs::write(path(name), name).unwrap();
        }

        let mut job = Job::new(&Target::ALL[0], &[]).unwrap();
        job.copy(&path("out")).unwrap();
        job.copy(&path("link/../out")).unwrap();
        job.fetch(&path("link/../out"));
        assert_eq!(job.files.on_host(&path("link/../out")), Some(&*path("far/out")));
        assert_eq!([&job.fetches[0].guest, &job.fetches[0].host], [&path("far/out"); 2]);

        // Here the guest has a folder in the link's place, and its program will write to `out`.
        let mut job = Job::new(&Target::ALL[0], &[]).unwrap();
        job.copy(&path("link/file")).unwrap();
        job.fetch(&path("link/../out"));
        assert_eq!([&job.fetches[0].guest, &job.fetches[0].host], [&path("out"), &path("far/out")]);
    }
}
