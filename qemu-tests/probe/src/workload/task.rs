use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::process::{self, Child, Stdio};
use std::time::Duration;

use super::{Command, Hello, Plant, Reply, Rows, Stack};
use crate::kernel::UserAbi;
use crate::outcome::{Attempt, PATIENCE, Result, Stop, ensure};
use crate::perf::Target;
use crate::sys;

/// The program for one user ABI.
pub struct Workload {
    pub abi: &'static UserAbi,
    image: &'static [u8],
    file: OnceCell<File>,
}

impl Workload {
    /// The one that was built into the probe for `abi`, if any.
    pub fn embedded(abi: &'static UserAbi) -> Option<Self> {
        const IMAGES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/images.rs"));
        let &(_, image) = IMAGES.iter().find(|(name, _)| *name == abi.name)?;
        Some(Self { abi, image, file: OnceCell::new() })
    }

    /// A path by which the probe, and any task that it starts later, can execute it.
    pub fn path(&self) -> Result<String> {
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let mut file = sys::memory_file().attempt("create a file in memory")?;
                file.write_all(self.image).attempt("write a workload")?;
                self.file.get_or_init(|| file)
            }
        };
        Ok(format!("/proc/self/fd/{}", file.as_raw_fd()))
    }

    /// Starts a task that has no rows yet.
    pub fn spawn(&self) -> Result<Task> {
        self.start(Stdio::null())
    }

    /// The same, handing `file` over as the task's descriptor [`Task::FILE`].
    pub fn spawn_with(&self, file: File) -> Result<Task> {
        self.start(file.into())
    }

    fn start(&self, file: Stdio) -> Result<Task> {
        let (input, commands) = io::pipe().attempt("create a pipe")?;
        let (replies, output) = io::pipe().attempt("create a pipe")?;
        let name = self.abi.name;
        let child = process::Command::new(self.path()?)
            .stdin(input)
            .stdout(output)
            .stderr(file)
            .spawn()
            .map_err(|error| Stop::skip(format_args!("cannot execute {name} code: {error}")))?;
        let (hello, pid) = (Hello::default(), child.id());
        let mut task = Task { abi: self.abi, hello, pid, child, commands, replies };
        task.hello = Hello::decode(task.receive()?);
        Ok(task)
    }
}

/// A running workload. Dropping it kills it.
pub struct Task {
    pub abi: &'static UserAbi,
    pub hello: Hello,
    /// The thread that answers commands. One that is not of `child` ends with the commands.
    pid: u32,
    child: Child,
    commands: io::PipeWriter,
    replies: io::PipeReader,
}

impl Task {
    pub const FILE: u64 = 2;

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn target(&self) -> Target {
        Target::task(self.pid())
    }

    /// Gives it new rows.
    pub fn plant(&mut self, plant: Plant) -> Result<Rows> {
        let rows = Rows::new(self.abi, &self.hello, plant);
        self.ask(Command::Load(&rows.image())).map(|_| rows)
    }

    /// Runs `rounds` rounds of [`action`](super::action) bits, and waits for them.
    pub fn run(&mut self, actions: u64, rounds: usize) -> Result<Reply> {
        self.ask(Command::Run { actions, rounds })
    }

    pub fn ask(&mut self, command: Command) -> Result<Reply> {
        self.send(command)?;
        self.reply()
    }

    pub fn send(&mut self, command: Command) -> Result {
        self.commands.write_all(&command.encode()).attempt("write to a workload")
    }

    /// Whether [`Task::reply`] would return at once.
    pub fn has_answered(&self) -> Result<bool> {
        sys::readable(&self.replies, Duration::ZERO).attempt("poll a workload")
    }

    pub fn reply(&mut self) -> Result<Reply> {
        let reply = Reply::decode(self.receive()?);
        let has_changed = reply.result == -i64::from(libc::EILSEQ);
        ensure!(
            !has_changed,
            "the task's vectors changed",
            "the {} workload saw it",
            self.abi.name
        );
        if reply.result < 0 {
            let error = io::Error::from_raw_os_error(-reply.result as i32);
            return Err(error).attempt("carry out a command in a workload");
        }
        Ok(reply)
    }

    /// Makes it another workload, which has no rows yet. Its path must be older than the task.
    pub fn exec(&mut self, workload: &Workload) -> Result {
        self.send(Command::Exec { path: &(workload.path()? + "\0") })?;
        self.abi = workload.abi;
        self.hello = Hello::decode(self.receive()?);
        Ok(())
    }

    /// Has it `clone` a child with `flags`, which takes its place.
    pub fn hand_over(&mut self, flags: i32, stack: Stack) -> Result {
        self.pid = self.ask(Command::HandOver { flags, stack })?.result as u32;
        Ok(())
    }

    /// The stack pointer with which its program started.
    pub fn first_sp(&self) -> Result<u64> {
        // In proc_pid_stat(5) the state, just after the name, is field 3, and `startstack` is 28.
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid));
        let stat = stat.attempt("read a workload's state")?;
        let field = stat.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(28 - 3));
        field.and_then(|it| it.parse().ok()).ok_or_else(|| Stop::fail("malformed file", &stat))
    }

    /// Runs a round that ends the task, and waits for that.
    pub fn run_to_exit(&mut self, actions: u64) -> Result {
        self.send(Command::Run { actions, rounds: 1 })?;
        self.await_answer()?;
        let answered = self.replies.read(&mut [0]).attempt("read from a workload")? != 0;
        ensure!(!answered, "the workload survived", "the {} workload did not exit", self.abi.name);
        self.child.wait().map(drop).attempt("wait for a workload")
    }

    /// Where its vDSO is mapped, if it has one.
    pub fn vdso(&self) -> Result<Option<Range<u64>>> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid()));
        let maps = maps.attempt("read a workload's mappings")?;
        Ok(maps.lines().find(|line| line.ends_with("[vdso]")).and_then(|line| {
            let mut numbers = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).ok());
            Some(numbers.next()??..numbers.next()??)
        }))
    }

    fn await_answer(&self) -> Result {
        let ready = sys::readable(&self.replies, PATIENCE).attempt("poll a workload")?;
        let name = self.abi.name;
        ensure!(ready, "the workload hung", "the {name} workload was silent for {PATIENCE:?}");
        Ok(())
    }

    fn receive<const N: usize>(&mut self) -> Result<[u64; N]> {
        self.await_answer()?;
        let mut words = [[0; 8]; N];
        if self.replies.read_exact(words.as_flattened_mut()).is_err() {
            let (name, status) = (self.abi.name, self.child.wait().attempt("wait for a workload")?);
            return Err(Stop::fail("the workload died", format!("{name} workload: {status}")));
        }
        Ok(words.map(u64::from_ne_bytes))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}
