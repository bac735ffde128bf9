//! `perf-regs test`

use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use perf_regs_harness::suite::report::{Totals, junit};
use perf_regs_harness::suite::{Case, Suite, Verdict, catalogue};

use crate::options::{self, KernelOptions, Targets};
use crate::output::Output;

/// Run the conformance suite in guests: KUnit, the probe and the real perf
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Run only the cases whose whole name matches, such as 'skid_*' or '*/o32'
    #[arg(long, value_name = "GLOB", default_value = "*")]
    filter: String,
    /// Name the cases, with a line about each, and run nothing
    #[arg(long, conflicts_with_all = ["stress", "junit"])]
    list: bool,
    /// Add to the kernel's command line in every boot, such as perf_regs.stack=live; repeatable
    #[arg(long, value_name = "PARAMETER")]
    append: Vec<String>,
    /// Also sample at a high rate over fork, exec, exit and signals for this long on each target
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds)]
    stress: Option<Duration>,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the results as one JSON object, and the text on stderr
    #[arg(long)]
    json: bool,
    /// Show the kernel's console on stderr
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if self.list {
            return self.list_cases();
        }
        let report = self.junit.as_deref().map(open_report).transpose()?;
        let lab = self.kernel.lab()?;
        let mut text: Box<dyn Write> =
            if self.json { Box::new(stderr()) } else { Box::new(stdout()) };
        let mut cases = Vec::new();
        for target in self.targets.list() {
            let mut suite = Suite::chosen(&lab, target)?;
            suite.filter(&self.filter);
            self.append.iter().for_each(|parameter| suite.append(parameter));
            suite.show_console(self.verbose);
            suite.stress = self.stress;
            cases.extend(suite.run(|case| self.show(&mut text, case))?);
        }
        ensure!(!cases.is_empty(), self.no_match());

        let totals = Totals::of(&cases);
        if let Some(mut report) = report {
            report.write_all(junit(&cases, |case| self.repeat(case))?.as_bytes())?;
            report.finish()?;
        }
        if self.json {
            let mut json = serde_json::to_value(totals)?;
            json["cases"] = serde_json::to_value(&cases)?;
            writeln!(stdout(), "{json}")?;
        }
        writeln!(text, "{totals}")?;
        Ok(crate::verdict(totals.failed == 0))
    }

    fn no_match(&self) -> String {
        format!(
            "no case matches `{}`. A filter matches whole names: try `*{}*`, or `perf-regs test --list` to see them",
            self.filter,
            self.filter.trim_matches('*')
        )
    }

    fn list_cases(&self) -> Result<ExitCode> {
        let entries = catalogue::matching(&self.targets.list(), &self.filter);
        ensure!(!entries.is_empty(), self.no_match());
        let mut out = stdout().lock();
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&entries)?)?;
        } else {
            let width = entries.iter().map(|entry| entry.name.len()).max().unwrap_or(0);
            entries.iter().try_for_each(|it| writeln!(out, "{:width$}  {}", it.name, it.about))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn show(&self, out: &mut dyn Write, case: &Case) -> Result<()> {
        let heading = format!("{} {}", case.target, case.title());
        match case.verdict {
            Verdict::Passed => {
                let counted = case.messages.iter().find(|message| message.starts_with("samples: "));
                writeln!(
                    out,
                    "ok    {heading}{}",
                    counted.map(|count| format!(": {count}")).unwrap_or_default()
                )?;
            }
            Verdict::Skipped => writeln!(out, "skip  {heading}: {}", case.messages.join("; "))?,
            Verdict::Failed => {
                writeln!(out, "FAIL  {heading}")?;
                case.messages.iter().try_for_each(|message| writeln!(out, "        {message}"))?;
                writeln!(out, "        Repeat with: {}", self.repeat(case))?;
            }
        }
        Ok(())
    }

    /// The command that runs `case` again.
    fn repeat(&self, case: &Case) -> String {
        let mut words = ["perf-regs", "test", case.target].map(str::to_owned).to_vec();
        words.extend(self.kernel.words());
        words.extend(self.append.iter().flat_map(|it| ["--append".to_owned(), it.clone()]));
        words.extend(
            case.filter().into_iter().flat_map(|name| ["--filter".to_owned(), name.to_owned()]),
        );
        if let Some(duration) = self.stress.filter(|_| case.variant == "stress") {
            words.extend(["--stress".to_owned(), duration.as_secs_f64().to_string()]);
        }
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}

/// Fails now, and not after a long run, if the report could not be saved.
fn open_report(path: &Path) -> Result<Output> {
    ensure!(!path.is_dir(), "{} is a folder: name a file", path.display());
    let open = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        Output::create(path)
    };
    open().with_context(|| format!("cannot write {}", path.display()))
}
