//! `perf-regs patch`

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use perf_regs_kernel_build::user_tree::{Action, Plan};
use perf_regs_kernel_build::{Cache, Overlay};

/// Put the backends into your own kernel tree: all of them, or nothing
///
/// Afterwards your ordinary make builds them if CONFIG_PERF_REGS_RUST is set, with no network.
#[derive(clap::Args)]
pub struct Args {
    /// The top folder of a Linux 6.1, 6.12 or later
    kernel_dir: PathBuf,
    /// List the changes without making them
    #[arg(long)]
    dry_run: bool,
    /// Take the backends out again
    #[arg(long)]
    revert: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let plan = match self.revert {
            true => Plan::revert(&self.kernel_dir)?,
            false => Plan::install(&Cache::open()?, &self.kernel_dir)?,
        };
        let line = |(action, path): (Action, &std::path::Path)| {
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
