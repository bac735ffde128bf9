//! Starts the recorder on a machine of which we have only a shell.
//!
//! The one line that the user's command runs is `sh`, and our script follows on its input, a step
//! at a time. So a login shell of any kind will do, one connection is enough, and no text of the
//! user's goes through more than one shell. A shell may read ahead, so each step waits for its
//! answer.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use perf_regs_kernel_build::{Cache, tools};
use perf_regs_uapi::Endian;

use crate::build::Build;
use crate::link::{Event, Interrupted, Link};
use crate::settings::Settings;

/// Each answer is a line that starts with this. A login may print other lines.
const MARK: &[u8] = b"\nperf-regs: ";
const MOST_NOISE: usize = 64 << 10;
/// How long an answer may take, but for the first: the user may be typing a password.
const PATIENCE: Duration = Duration::from_secs(300);

/// `uname` has no byte order for MIPS. The sixth byte of any program does.
const ASK_CPU: &str =
    r#"say() { printf '\nperf-regs: %s\n' "$*"; }; say "$(uname -m) $(head -c 6 /proc/self/exe)""#;

const FOLDERS: &str = r#""$TMPDIR" /tmp /dev/shm /var/tmp /run /data/local/tmp "$HOME""#;

/// It takes the folders, and the variables `name` and `size`. A file that is empty runs as a script
/// wherever a program would run. Ours has lost its name before any of its bytes are sent.
const RECEIVE: &str = r#"receive() {
    why=
    for folder; do
        [ -d "$folder" ] || continue
        file=$folder/$name
        trap 'rm -f "$file"; exit 1' HUP INT TERM PIPE
        if ! (umask 077; set -C; : >"$file") 2>/dev/null; then
            why="$why, $folder is not writable"
        elif ! { chmod 700 "$file" && "$file"; } 2>/dev/null; then
            rm -f "$file"
            why="$why, $folder is mounted noexec"
        else
            exec 8>"$file" 9<"$file"
            rm -f "$file"
            say "ready $folder"
            head -c "$size" >&8 && say received && read -r go && exec 8>&- && return
            say full
            exit 1
        fi
    done
    say "nowhere${why:-, no such folder}"
    exit 1
}"#;

/// A machine on which a command can run a shell line.
#[derive(Clone, Debug)]
pub struct Device {
    command: Vec<OsString>,
    /// Where the recorder goes, in place of the usual folders.
    pub folder: Option<PathBuf>,
    /// More variables for the program.
    pub variables: Vec<(OsString, OsString)>,
}

impl Device {
    /// The machine that `ssh` reaches as `destination`.
    pub fn ssh(destination: &str) -> Self {
        Self::of(["ssh", "-T", "--", destination.trim()].map(OsString::from).into())
    }

    /// The machine on which `command` runs a line that is added as its last argument.
    pub fn via(command: &str) -> Result<Self> {
        let words = shlex::split(command.trim()).filter(|words| !words.is_empty());
        let words =
            words.context("--via takes a command with balanced quotes, such as 'adb shell -T'")?;
        Ok(Self::of(words.into_iter().map(OsString::from).collect()))
    }

    fn of(command: Vec<OsString>) -> Self {
        Self { command, folder: None, variables: Vec::new() }
    }

    /// Connects, sends the recorder for the device's CPU, and starts it.
    pub fn start(&self, cache: &Cache, settings: &Settings, signals: &[i32]) -> Result<Link> {
        let mut link = self.connect(signals)?;
        link.send(format!("{ASK_CPU}\n").into());
        let cpu = self.answer(&mut link, Duration::MAX)?;
        let (machine, endian) = match cpu
            .rsplit_once(" \x7fELF")
            .map(|(name, rest)| (name, rest.as_bytes()))
        {
            Some((name, [_, 1])) => (name, Endian::Little),
            Some((name, [_, 2])) => (name, Endian::Big),
            Some(_) => bail!(
                "{} changes the bytes that it carries: run it without a terminal",
                self.name()
            ),
            None => bail!(
                "cannot tell the device's CPU: it needs /proc, `uname` and `head -c`, as BusyBox has them"
            ),
        };
        let recorder = fs_err::read(Build::for_machine(machine, endian)?.program(cache)?)?;

        link.send(self.script(recorder.len(), settings)?);
        let cure = "give --device-folder a folder in which it can write and run a file";
        let answer = self.answer(&mut link, PATIENCE)?;
        let Some(folder) = answer.strip_prefix("ready ") else {
            bail!(
                "the device has no place for the recorder{}: {cure}",
                answer.trim_start_matches("nowhere")
            );
        };
        let kib = recorder.len().div_ceil(1024);
        link.send(recorder);
        let has_room = self.answer(&mut link, PATIENCE)? == "received";
        ensure!(
            has_room,
            "the device's {folder} has no room for the recorder's {kib} KiB: make some, or {cure}"
        );
        link.send(b"go\n".into());
        Ok(link)
    }

    fn name(&self) -> String {
        format!("`{}`", self.command.join(OsStr::new(" ")).display())
    }

    /// The command stays in our process group, so that it can ask for a password. It has to outlive
    /// a Ctrl-C, to bring the end of the recording.
    fn connect(&self, signals: &[i32]) -> Result<Link> {
        ensure!(
            tools::on_path(&self.command[0]).is_some(),
            "cannot run {}: it is not installed",
            self.name()
        );
        let mut command = Command::new("env");
        command.args(["--ignore-signal=INT,HUP,TERM", "--"]).args(&self.command).arg("sh");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run env")?;
        let (from, to) = child.stdout.take().zip(child.stdin.take()).context("it has no pipes")?;
        let mut link = Link::new(from, to, signals)?;
        link.child = Some(child);
        Ok(link)
    }

    /// One compound command, so that the shell has read all of it before the recorder's bytes come.
    fn script(&self, size: usize, settings: &Settings) -> Result<Vec<u8>> {
        let quote =
            |words: &[OsString]| shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()));
        let folders = match &self.folder {
            Some(folder) => quote(&[folder.into()])?,
            None => FOLDERS.into(),
        };
        let mut words = Vec::from_iter(self.variables.first().map(|_| "env".into()));
        words.extend(
            self.variables.iter().map(|(name, value)| [&**name, value].join(OsStr::new("="))),
        );
        words.push("/proc/self/fd/9".into());
        words.extend(settings.arguments(1, Some(0)));
        let name = format!(".perf-regs-{:016x}", fastrand::u64(..));
        let start = format!("{{ name={name} size={size}\n{RECEIVE}\nreceive ");
        Ok([start.as_bytes(), &folders, b"\nexec ", &quote(&words)?, b"\n}\n"].concat())
    }

    fn answer(&self, link: &mut Link, patience: Duration) -> Result<String> {
        let mut text = Vec::new();
        loop {
            let start = text.windows(MARK.len()).position(|bytes| bytes == MARK);
            let rest = start.map_or(&[][..], |start| &text[start + MARK.len()..]);
            if let Some(end) = rest.iter().position(|&byte| byte == b'\n') {
                link.unread = rest[end + 1..].into();
                return Ok(String::from_utf8_lossy(&rest[..end]).into());
            }
            match link.next(patience) {
                Some(Event::Bytes(bytes)) if text.len() < MOST_NOISE => text.extend(bytes),
                Some(Event::Signal(signal)) => bail!(Interrupted(signal)),
                Some(Event::Closed) => bail!(
                    "{} ended before the recorder had started: check that it runs a shell line, and \
                     passes its input on",
                    self.name()
                ),
                _ => bail!("{} does not answer as a shell does", self.name()),
            }
        }
    }
}
