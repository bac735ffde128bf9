//! The series for one tree, as mails. git itself writes them, from a repository that has only the
//! files which the series touches.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use super::installed::Installed;
use super::overlay::Overlay;
pub use super::series::Scope;
use super::series::{self, Patch};
use crate::host::cache::Cache;
use crate::host::files::{self, Files};
use crate::host::need::{self, program};
use crate::host::process::{command, output};
use crate::source::Version;

/// `git am` and the patch folders of build systems take every `*.patch`, and this one has no diff.
const COVER: [&str; 2] = ["0000-cover-letter.patch", "0000-cover-letter.txt"];

/// Whose name the patches bear.
pub struct Author {
    name: String,
    address: String,
    /// Whether each patch gets a `Signed-off-by` line of theirs.
    pub signs_off: bool,
}

impl Author {
    /// Reads `Name <address>`.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = text
            .split_once('<')
            .and_then(|(name, rest)| Some((name.trim(), rest.split_once('>')?.0.trim())));
        let is_sound = |(name, address): &(&str, &str)| {
            !name.is_empty() && address.contains('@') && !text.trim().contains(char::is_control)
        };
        let (name, address) =
            parts.filter(is_sound).context("an author is written 'Name <address>'")?;
        Ok(Self { name: name.into(), address: address.into(), signs_off: false })
    }

    /// Whoever would make a commit in the tree at `root`, if git has been told.
    pub fn of_tree(root: &Path) -> Option<Self> {
        let mut git = command("git");
        git.args(["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]).current_dir(root);
        Self::parse(&output(&mut git).ok()?).ok()
    }

    /// For patches that are only to be applied.
    pub fn unknown() -> Self {
        Self { name: "Unknown".into(), address: "unknown@localhost".into(), signs_off: false }
    }
}

/// What was written.
pub struct Exported {
    /// The cover letter, then the patches.
    pub files: Vec<PathBuf>,
    /// A sentence for each optional part that this kernel cannot have.
    pub left_out: Vec<String>,
}

/// Writes the series for the tree at `root`, as it is without our changes, into the empty `folder`.
pub fn export(
    cache: &Cache,
    root: &Path,
    scope: Scope,
    author: &Author,
    folder: &Path,
) -> Result<Exported> {
    Version::of_tree(root)?.warn_if_untested();
    need::require(&[Overlay::needs(), vec![program("git", "git")]].concat())?;
    ensure!(
        !folder.exists() || fs::read_dir(folder)?.next().is_none(),
        "{} is not empty: name a new folder, and copy the patches from there",
        folder.display()
    );
    let (selection, work) = (series::select(root, scope)?, tempfile::tempdir()?);
    let repository = Repository { folder: work.path(), author };
    let mut own =
        if scope == Scope::All { Overlay::for_tree(cache, root)?.files } else { Files::default() };
    let mut kernel_files = Installed::read(root)?.unpatched;
    repository.run(&["init", "--quiet", "--template=", "--initial-branch=series"])?;
    repository.commit(kernel_files.iter().map(|(path, it)| (&**path, &it[..])), "The tree")?;
    repository.run(&["tag", "base"])?;

    for patch in &selection.patches {
        let overlay =
            Overlay { patches: selection.files(|it| it.name == patch.name), ..Overlay::default() };
        let is_needed = !overlay.patch(root, &mut kernel_files)?.0.is_empty();
        let is_its = |path: &PathBuf| {
            owner(&selection.patches, path).is_some_and(|it| it.name == patch.name)
        };
        let added: Vec<_> = own.0.extract_if(.., |path, _| is_its(path)).collect();
        if is_needed || !added.is_empty() {
            let changed = kernel_files.iter().map(|(path, it)| (&**path, &it[..]));
            let message = patch
                .text
                .trim_start_matches("Subject: ")
                .split("\n---\n")
                .next()
                .unwrap_or_default();
            repository.commit(
                changed.chain(added.iter().map(|(path, it)| (&**path, &it[..]))),
                message,
            )?;
        }
    }
    ensure!(own.0.is_empty(), "no patch of the series adds {:?}", own.0.keys().next());

    let cover = series::text(if scope == Scope::All { "cover.txt" } else { "cover-fixes.txt" })?;
    repository.run(&["config", "branch.series.description", cover])?;
    let options =
        ["--cover-letter", "--cover-from-description=subject", "--zero-commit", "--no-signature"];
    let sign_off = author.signs_off.then_some("--signoff");
    let arguments = ["format-patch", "--output-directory=.git/mails", "base"]
        .into_iter()
        .chain(options)
        .chain(sign_off);
    let mails = repository.run(&Vec::from_iter(arguments))?;
    ensure!(!mails.is_empty(), "the tree has every fix already");
    let mut files = Vec::new();
    for mail in mails.lines() {
        let name = mail.rsplit('/').next().filter(|&name| name != COVER[0]).unwrap_or(COVER[1]);
        files.push(folder.join(name));
        files::replace(&folder.join(name), &fs::read(work.path().join(mail))?)?;
    }
    Ok(Exported { files, left_out: selection.left_out })
}

/// The first of the patches that name a file of ours most closely.
fn owner<'a>(patches: &'a [Patch], file: &Path) -> Option<&'a Patch> {
    let claims = patches.iter().flat_map(|patch| patch.adds.iter().map(move |&path| (path, patch)));
    let closest = claims
        .filter(|(path, _)| file.starts_with(path))
        .rev()
        .max_by_key(|(path, _)| path.iter().count());
    closest.map(|(_, patch)| patch)
}

struct Repository<'a> {
    folder: &'a Path,
    author: &'a Author,
}

impl Repository<'_> {
    /// No setting or repository of the user's reaches it.
    fn git(&self) -> Command {
        let mut git = command("git");
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), &self.author.name)
                .env(format!("GIT_{role}_EMAIL"), &self.author.address);
        }
        git.current_dir(self.folder);
        git
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        output(self.git().args(arguments))
    }

    fn commit<'f>(
        &self,
        contents: impl Iterator<Item = (&'f Path, &'f [u8])>,
        message: &str,
    ) -> Result<()> {
        for (path, content) in contents {
            let path = self.folder.join(path);
            if fs::read(&path).ok().as_deref() != Some(content) {
                files::replace(&path, content)?;
            }
        }
        self.run(&["add", "--all", "--force"])?;
        self.run(&["commit", "--quiet", "--cleanup=whitespace", "--message", message]).map(drop)
    }
}
