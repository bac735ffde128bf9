//! Running other programs: they end when we do, and a long one shows progress and keeps a log.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

/// A compiler or `make` failed.
#[derive(Debug, thiserror::Error)]
#[error("{what} failed:\n{first_error}\nThe whole log is in {}", log.display())]
pub struct BuildFailed {
    what: String,
    first_error: String,
    /// Everything that it printed.
    pub log: PathBuf,
}

/// A command with no input, whose messages are in English.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).env("LC_ALL", "C");
    command
}

/// A command that gets `signal` when the thread that started it ends, even by SIGKILL.
pub fn tethered(program: impl AsRef<OsStr>, signal: &str) -> Command {
    let mut command = command("setpriv");
    command.args(["--pdeathsig", signal]).arg(program);
    command
}

/// Runs a short command for its output.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        bail!("{}", format!("{stdout}{}", String::from_utf8_lossy(&output.stderr)).trim());
    }
    Ok(stdout.into_owned())
}

/// Runs a build step that is expected to print about `lines` lines, into `log`.
pub fn logged(mut command: Command, what: &str, lines: u64, log: &Path) -> Result<()> {
    let (reader, writer) = std::io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    let mut file = fs_err::File::create(log)?;
    let mut child = command.spawn().with_context(|| format!("cannot start {what}"))?;
    drop(command);

    let mut progress = Progress::new(what, lines);
    let mut printed = Vec::new();
    let mut written = Ok(());
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        written = written.and_then(|()| writeln!(file, "{line}"));
        printed.push(line);
        progress.step();
    }
    if !child.wait()?.success() {
        let first_error = first_error(&printed).join("\n");
        bail!(BuildFailed { what: what.to_owned(), first_error, log: log.to_owned() });
    }
    Ok(written?)
}

/// The first error with the lines that explain it; the last lines if none looks like one.
fn first_error(lines: &[String]) -> &[String] {
    const SIGNS: [&str; 7] =
        ["error:", "error[", "Error", "***", "undefined reference", "ld: ", "No space"];
    let first = lines.iter().position(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    let rest = &lines[first.unwrap_or(lines.len().saturating_sub(8))..];
    &rest[..rest.len().min(8)]
}

/// A bar on a terminal, and a line now and then anywhere else.
struct Progress<'a> {
    what: &'a str,
    bar: ProgressBar,
    reported: Instant,
}

impl<'a> Progress<'a> {
    fn new(what: &'a str, steps: u64) -> Self {
        eprintln!("{what}");
        let style = ProgressStyle::with_template("  {bar:40} {percent}%, {elapsed} so far, {msg}");
        let bar = ProgressBar::new(steps).with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_secs(1));
        Self { what, bar, reported: Instant::now() }
    }

    fn step(&mut self) {
        self.bar.inc(1);
        let done = self.bar.position();
        let steps = self.bar.length().unwrap_or(0).max(done + 1);
        let left = self.bar.elapsed().mul_f64((steps - done) as f64 / done as f64);
        let estimate = match steps - done {
            1 => format!("{done} steps so far, more than expected"),
            _ => format!("about {} left", HumanDuration(left)),
        };
        if self.bar.is_hidden() && self.reported.elapsed() > Duration::from_secs(30) {
            eprintln!("{}: {}%, {estimate}", self.what, 100 * done / steps);
            self.reported = Instant::now();
        }
        self.bar.set_message(estimate);
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_build_shows_its_first_error_and_its_log() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let mut build = command("sh");
        build.args([
            "-c",
            "seq 50; echo 'a.c:1: error: first' >&2; seq 50; echo 'error: later'; exit 2",
        ]);

        let message = logged(build, "Building", 100, &log).unwrap_err().to_string();

        assert!(message.starts_with("Building failed:\na.c:1: error: first\n"), "{message}");
        assert!(
            !message.contains("later") && message.ends_with(log.to_str().unwrap()),
            "{message}"
        );
        assert!(std::fs::read_to_string(log).unwrap().ends_with("error: later\n"));
    }
}
