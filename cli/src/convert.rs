//! `perf-regs convert`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use perf_regs_perf_data::Destination;
use perf_regs_record::{Files, is_stream};

use crate::record::summarise;
use crate::recording::sysroot;

/// Make an ordinary perf.data of a file from a recorder that was run by hand
///
/// perf and other tools need that. `perf-regs report` and `unwind` read either.
#[derive(clap::Args)]
pub struct Args {
    /// The recorder's file
    file: PathBuf,
    /// The recording to make. The last one is kept as FILE.old
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Take the sampled binaries from this copy of the device's files; repeatable
    #[arg(long, value_name = "DIR|TARBALL")]
    sysroot: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        ensure!(
            is_stream(&self.file),
            "{} is not a file that the recorder wrote",
            self.file.display()
        );
        let sysroots = self.sysroot.iter().map(|path| sysroot(path)).collect::<Result<_>>()?;
        let files = Files { root: None, sysroots };
        summarise(&perf_regs_record::convert(&self.file, &Destination::new(&self.output)?, files)?);
        Ok(ExitCode::SUCCESS)
    }
}
