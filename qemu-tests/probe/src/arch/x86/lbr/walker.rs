//! A running copy of `workload/lbr.S`.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use super::script::{Hello, Script};
use super::source::Source;
use crate::outcome::{Attempt, PATIENCE, Result, Stop, ensure};
use crate::perf::Target;
use crate::sys;

/// Empty unless the probe is built for x86.
const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/lbr"));

/// Between two scripts it is quiet. Dropping it kills it.
pub struct Walker {
    pub hello: Hello,
    child: Child,
    scripts: ChildStdin,
    replies: ChildStdout,
    image: File,
    stepped: bool,
}

impl Walker {
    /// Starts one that has no callers yet.
    pub fn spawn(source: &Source) -> Result<Self> {
        let mut image = sys::memory_file().attempt("create a file in memory")?;
        image.write_all(IMAGE).attempt("write a workload")?;
        let mut command = Command::new(path(&image));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.attempt("start the LBR workload")?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (scripts, replies) = pipes.expect("both were asked for");
        let (hello, stepped) = (Hello::default(), source.model.is_some());
        let mut walker = Self { hello, child, scripts, replies, image, stepped };
        walker.begin().map(|()| walker)
    }

    pub fn target(&self) -> Target {
        Target::task(self.child.id())
    }

    /// Has it start on a script.
    pub fn send(&mut self, write: impl FnOnce(&mut Script) -> &mut Script) -> Result {
        let mut script = Script::new(self.hello);
        write(&mut script);
        self.scripts.write_all(&script.encode()).attempt("write to a workload")
    }

    /// Waits for the end of that script.
    pub fn finish(&mut self) -> Result {
        let ready = sys::readable(&self.replies, PATIENCE).attempt("poll a workload")?;
        ensure!(ready, "the workload hung", "the LBR workload was silent for {PATIENCE:?}");
        let mut words = [[0; size_of::<usize>()]; Hello::WORDS];
        if self.replies.read_exact(words.as_flattened_mut()).is_err() {
            let status = self.child.wait().attempt("wait for a workload")?;
            return Err(Stop::fail("the workload died", format!("LBR workload: {status}")));
        }
        self.hello = Hello::decode(words.map(usize::from_ne_bytes));
        Ok(())
    }

    pub fn run(&mut self, write: impl FnOnce(&mut Script) -> &mut Script) -> Result {
        self.send(write)?;
        self.finish()
    }

    /// Has it execute itself again. Old callers would then still look like its own.
    pub fn exec(&mut self) -> Result {
        let path = path(&self.image);
        self.send(|script| script.exec(&path))?;
        self.begin()
    }

    fn begin(&mut self) -> Result {
        self.finish()?;
        if self.stepped { self.run(Script::single_step) } else { Ok(()) }
    }
}

fn path(image: &File) -> String {
    format!("/proc/self/fd/{}", image.as_raw_fd())
}

impl Drop for Walker {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}
