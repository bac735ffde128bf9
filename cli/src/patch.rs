//! `perf-regs patch`

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use perf_regs_kernel_build::export::{Author, Scope, export};
use perf_regs_kernel_build::user_tree::{Action, Plan};
use perf_regs_kernel_build::{Cache, Overlay};

/// Put the backends into your own kernel tree: all of them, or nothing
///
/// Afterwards your ordinary make builds them if CONFIG_PERF_REGS_RUST is set, with no network.
#[derive(clap::Args)]
pub struct Args {
    /// The top folder of a Linux 6.1 or later
    kernel_dir: PathBuf,
    /// List the changes without making them
    #[arg(long)]
    dry_run: bool,
    /// Take the backends out again
    #[arg(long)]
    revert: bool,
    /// Leave the tree alone, and write the series for it to this new folder, as git format-patch
    /// would
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dry_run", "revert"])]
    export: Option<PathBuf>,
    /// Export only the fixes in plain C for the faults of stock Linux, which need no Rust
    #[arg(long, requires = "export")]
    fixes: bool,
    /// The author of the exported patches [default: yours in git]
    #[arg(long, value_name = "NAME <ADDRESS>", requires = "export")]
    author: Option<String>,
    /// Add the author's Signed-off-by line to each
    #[arg(long, short, requires = "export")]
    signoff: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        match &self.export {
            Some(folder) => self.export_to(folder),
            None => self.change_tree(),
        }
    }

    fn export_to(&self, folder: &Path) -> Result<ExitCode> {
        let given = self.author.as_deref().map(Author::parse).transpose()?;
        let known = given.or_else(|| Author::of_tree(&self.kernel_dir));
        ensure!(
            known.is_some() || !self.signoff,
            "git does not know who is to sign off: give --author"
        );
        let remark = if known.is_some() {
            ""
        } else {
            " They have no author: give --author before you mail them."
        };
        let mut author = known.unwrap_or_else(Author::unknown);
        author.signs_off = self.signoff;
        let scope = if self.fixes { Scope::Fixes } else { Scope::All };
        let exported = export(&Cache::open()?, &self.kernel_dir, scope, &author, folder)
            .with_context(|| {
                format!("cannot export the series for {}", self.kernel_dir.display())
            })?;
        exported.files.iter().try_for_each(|file| writeln!(stdout(), "{}", file.display()))?;
        exported.left_out.iter().for_each(|part| eprintln!("{part}"));
        eprintln!("Wrote {} patches and a cover letter.{remark}", exported.files.len() - 1);
        Ok(ExitCode::SUCCESS)
    }

    fn change_tree(&self) -> Result<ExitCode> {
        let plan = match self.revert {
            true => Plan::revert(&Cache::open()?, &self.kernel_dir)?,
            false => Plan::install(&Cache::open()?, &self.kernel_dir)?,
        };
        let line = |(action, path): (Action, &Path)| {
            format!("{:7}{}\n", format!("{action:?}").to_lowercase(), path.display())
        };
        let listing: String = plan.actions().map(line).collect();
        let remark = match (listing.is_empty(), self.dry_run, self.revert) {
            (true, _, true) => "Nothing to do: the tree is not patched.",
            (true, _, false) => "Nothing to do: the tree is already patched.",
            (false, true, _) => "Dry run: nothing was changed.",
            (false, false, true) => "Reverted.",
            (false, false, false) => "Patched. Set CONFIG_PERF_REGS_RUST=y and run make as usual.",
        };
        let left_out = plan.left_out().to_vec();
        if !self.dry_run {
            plan.apply()?;
        }
        stdout().write_all(listing.as_bytes())?;
        left_out.iter().for_each(|part| eprintln!("{part}"));
        eprintln!("{remark}");
        if self.revert && !self.dry_run && self.kernel_dir.join(Overlay::HOME).exists() {
            eprintln!(
                "{} still has files that are not on record, such as a build's.",
                Overlay::HOME
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
