//! `perf-regs unwind`

use std::fs::File;
use std::io::{BufWriter, IsTerminal, stdin, stdout};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use perf_regs_harness::Recorder;
use perf_regs_unwind::{Format, Options, Unwinder};

/// Print the stack traces in a perf.data, from any target
///
/// The file comes from `perf-regs record` or `perf record --call-graph dwarf`. A summary on stderr
/// says how many stacks are whole, and what to do about the others.
#[derive(clap::Args)]
pub struct Args {
    /// The recording, or - for standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    /// What to print
    #[arg(long, short, value_enum, ignore_case = true, default_value = "script")]
    format: FormatName,
    /// Look for binaries in this copy of the recorded machine's files; repeatable
    #[arg(long, value_name = "DIR")]
    sysroot: Vec<PathBuf>,
    /// perf's build-id cache [default: $PERF_BUILDID_DIR, or else ~/.debug]
    #[arg(long, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,
    /// Add a frame for each inlined function, where there is debugging information
    #[arg(long)]
    inline: bool,
    /// Add the user registers, in the script and json formats
    #[arg(long)]
    regs: bool,
    /// Keep only this event's samples
    #[arg(long, short, value_name = "NAME")]
    event: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    /// A paragraph for each sample, like `perf script`
    Script,
    /// A line for each distinct stack: comm;outer;inner SAMPLES
    Folded,
    /// A JSON object for each sample, one a line
    Json,
    /// A flame graph
    Svg,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (format, options, input) = (self.format()?, self.options()?, self.input()?);
        let progress = progress(&input)?;
        let name = || self.file.display().to_string();
        let mut unwinder = Unwinder::new(progress.wrap_read(input), options).with_context(name)?;
        unwinder
            .write(format, BufWriter::with_capacity(1 << 16, stdout().lock()))
            .with_context(name)?;
        progress.finish_and_clear();
        eprint!("{}", unwinder.summary());
        Ok(ExitCode::SUCCESS)
    }

    fn format(&self) -> Result<Format> {
        let has_registers = matches!(self.format, FormatName::Script | FormatName::Json);
        ensure!(has_registers || !self.regs, "--regs needs --format script or --format json");
        Ok(match self.format {
            FormatName::Script => Format::Script { registers: self.regs },
            FormatName::Json => Format::Json { registers: self.regs },
            FormatName::Folded => Format::Folded,
            FormatName::Svg => Format::Svg,
        })
    }

    fn options(&self) -> Result<Options> {
        for folder in self.sysroot.iter().chain(&self.buildid_dir) {
            ensure!(folder.is_dir(), "{} is not a folder: check the path", folder.display());
        }
        let mut options = Options::default();
        options.sysroots.clone_from(&self.sysroot);
        options
            .sysroots
            .extend(Some(Recorder::kernel_folder(&self.file)).filter(|folder| folder.is_dir()));
        options.build_id_cache = self.buildid_dir.clone().or(options.build_id_cache);
        options.inline = self.inline;
        options.event.clone_from(&self.event);
        Ok(options)
    }

    fn input(&self) -> Result<File> {
        if self.file == Path::new("-") {
            ensure!(
                !stdin().is_terminal(),
                "nothing is piped in: try `perf record -o - --call-graph dwarf PROGRAM | perf-regs unwind -`"
            );
            return Ok(stdin().as_fd().try_clone_to_owned()?.into());
        }
        let name = self.file.display();
        ensure!(
            !self.file.is_dir(),
            "{name} is a folder: name a file, recorded without `perf record --threads`"
        );
        File::open(&self.file).with_context(|| format!("cannot open {name}"))
    }
}

/// It shows on a terminal, unless the output goes there too and would tear it. A pipe has no length.
fn progress(input: &File) -> Result<ProgressBar> {
    let (bar, template) = match input.metadata()?.len() {
        _ if stdout().is_terminal() => return Ok(ProgressBar::hidden()),
        0 => (ProgressBar::no_length(), "Unwinding {bytes}"),
        size => (ProgressBar::new(size), "Unwinding {wide_bar} {bytes} of {total_bytes}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}
