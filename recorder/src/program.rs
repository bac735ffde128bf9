//! The program that the recorder starts, and the processes that this starts in turn.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;

use linux_raw_sys::errno;
use linux_raw_sys::general::{SIGKILL, SIGTRAP};
use perf_regs_stream::Message;

use crate::failure::{Failure, Result};
use crate::link::Link;
use crate::options::Options;
use crate::sys::{self, Errno, Fd, File, Poll, Signals, Trace};
use crate::{tasks, text};

pub struct Program {
    pub pid: u32,
    /// The child waits for a byte here, and then answers on the second if its `exec` fails.
    gate: Option<[File; 2]>,
    /// Its input, with what waits to be written there.
    input: Option<(File, Vec<u8>)>,
    /// Its output and its error output, if they go through the link.
    outputs: [Option<File>; 2],
    /// As a shell gives it, once it has ended.
    pub status: Option<u8>,
    /// The signal that ended it, if one did.
    pub signal: Option<u8>,
    /// Whether it, or any process that it started, still runs.
    pub has_processes: bool,
    /// It is traced, and has stopped.
    is_held: bool,
}

impl Drop for Program {
    /// It would run unrecorded once we have gone.
    fn drop(&mut self) {
        if self.is_held {
            sys::kill(self.pid, SIGKILL).ok();
        }
    }
}

impl Program {
    /// Makes its process, which waits for [`Self::start`]. It will have `blocked` as its signal
    /// mask.
    pub fn fork(options: &Options, variables: &[&CStr], blocked: Signals) -> sys::Result<Self> {
        let is_traced = options.finds_probes_in_program();
        sys::adopt_orphans()?;
        let ([wait, go], [answer, fail]) = (sys::pipe()?, sys::pipe()?);
        let is_relayed = options.to == Some(sys::STDOUT);
        let pipes =
            if is_relayed { Some([sys::pipe()?, sys::pipe()?, sys::pipe()?]) } else { None };
        let pid = sys::fork()?;
        if pid == 0 {
            drop(go);
            if wait.read(&mut [0]) == Ok(1) {
                for (number, ends) in (0..).zip(pipes.iter().flatten()) {
                    ends[usize::from(number > 0)].copy_to(Fd(number)).ok();
                }
                blocked.restore();
                // An indirect function can be probed only once it has been chosen.
                let more = [c"LD_BIND_NOW=1"];
                let variables = [variables, &more[..usize::from(is_traced)]].concat();
                let traced = if is_traced { sys::trace(Trace::Me) } else { Ok(()) };
                let error = traced.err().unwrap_or_else(|| exec(options.program, &variables));
                fail.write_all(&error.0.to_ne_bytes()).ok();
            }
            sys::exit(127);
        }
        let (mut input, mut outputs) = (None, [None, None]);
        if let Some([[_, stdin], [stdout, _], [stderr, _]]) = pipes {
            stdin.set_blocking(false)?;
            input = options.relays_input.then(|| (stdin, Vec::new()));
            outputs = [Some(stdout), Some(stderr)];
        }
        Ok(Self {
            pid,
            gate: Some([go, answer]),
            input,
            outputs,
            status: None,
            signal: None,
            has_processes: true,
            is_held: false,
        })
    }

    /// Lets it call `exec`. If it is traced, it then stops.
    pub fn start(&mut self, name: &CStr) -> Result {
        let mut error = [0; 4];
        if let Some([go, answer]) = self.gate.take()
            && go.write_all(&[0]).and_then(|()| answer.read(&mut error)) != Ok(0)
        {
            let (name, error) =
                (name.to_str().unwrap_or("the program"), Errno(u32::from_ne_bytes(error)));
            let status = if error.0 == errno::ENOENT { 127 } else { 126 };
            return Err(Failure {
                status,
                ..failure!("cannot start {name} on the recorded machine: {error}")
            });
        }
        Ok(())
    }

    /// Lets a traced program run to the start or the end of its next system call. The first time,
    /// it only waits for its `exec`. False if it has ended.
    pub fn step(&mut self) -> bool {
        let mut signal = 0;
        loop {
            if self.is_held && sys::trace(Trace::ToSystemCall(self.pid, signal)).is_err() {
                return false;
            }
            let stop = sys::wait_for_stop(self.pid);
            self.is_held = stop.is_some();
            match stop {
                None | Some(SIGTRAP) => return self.is_held,
                Some(other) => signal = other,
            }
        }
    }

    /// Lets a traced program go on by itself.
    pub fn release(&mut self) {
        self.is_held = false;
        sys::trace(Trace::Detach(self.pid)).ok();
    }

    pub fn ask_for_input(&self, link: &mut Link) {
        if self.input.is_some() {
            link.send(&Message::WantInput);
        }
    }

    /// What [`Self::relay`] waits for.
    pub fn pipes(&self, link: &Link) -> [Poll; 3] {
        let output = |file: &Option<File>| {
            Poll::readable(file.as_deref().copied().filter(|_| !link.is_full()))
        };
        let input = self.input.as_ref().filter(|(_, waiting)| !waiting.is_empty());
        [
            Poll::writable(input.map(|(file, _)| **file)),
            output(&self.outputs[0]),
            output(&self.outputs[1]),
        ]
    }

    /// Moves bytes through those [`Self::pipes`] that are ready.
    pub fn relay(&mut self, [input, outputs @ ..]: &[Poll; 3], link: &mut Link) {
        if let Some((file, waiting)) = self.input.as_mut().filter(|_| input.is_ready()) {
            match file.write(waiting) {
                Ok(count) if count == waiting.len() => {
                    waiting.clear();
                    link.send(&Message::WantInput);
                }
                Ok(count) => drop(waiting.drain(..count)),
                Err(Errno(errno::EAGAIN)) => {}
                Err(_) => self.input = None,
            }
        }
        for (index, file) in
            self.outputs.iter_mut().enumerate().filter(|(index, _)| outputs[*index].is_ready())
        {
            let mut piece = [0; 4096];
            match file.as_ref().map(|file| file.read(&mut piece)) {
                Some(Ok(count @ 1..)) => {
                    link.send(&Message::Output { is_error: index == 1, bytes: &piece[..count] })
                }
                _ => *file = None,
            }
        }
    }

    /// Relays what it has written so far. A process that it left behind may never stop writing.
    pub fn relay_rest(&mut self, link: &mut Link) {
        self.input = None;
        // A pipe holds at most a megabyte.
        for _ in 0..256 {
            link.wait_for_room();
            let mut pipes = self.pipes(link);
            if !sys::poll(&mut pipes, 0) {
                break;
            }
            self.relay(&pipes, link);
        }
    }

    /// Takes the next bytes of its input, or none at the end.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.input.take_if(|_| bytes.is_empty());
        self.input.iter_mut().for_each(|(_, waiting)| waiting.extend_from_slice(bytes));
    }

    /// Takes note of the children that have ended.
    pub fn reap(&mut self) {
        loop {
            match sys::reap() {
                Ok(Some((pid, status))) if pid == self.pid => {
                    self.signal = Some(status as u8 & 0x7f).filter(|&signal| signal != 0);
                    self.status =
                        Some(self.signal.map_or((status >> 8) as u8, |signal| 128 + signal));
                }
                Ok(Some(_)) => {}
                other => break self.has_processes = other.is_ok(),
            }
        }
    }

    /// Signals every process that it has started. Orphans among them are our own children.
    pub fn signal_all(&self, signal: u32) {
        let with_parent = |pid| Some((pid, tasks::status_field(pid, b"PPid:")?));
        let all: Vec<_> = text::numbered("/proc").into_iter().filter_map(with_parent).collect();
        let (mut family, mut next) = (alloc::vec![sys::own_pid()], 0);
        while let Some(&parent) = family.get(next).filter(|_| next <= all.len()) {
            family.extend(all.iter().filter(|it| it.1 == parent).map(|it| it.0));
            next += 1;
        }
        family[1..].iter().for_each(|&pid| _ = sys::kill(pid, signal));
    }
}

/// Looks for the program as a shell does. It returns only if it fails.
fn exec(words: &[&CStr], variables: &[&CStr]) -> Errno {
    let name = words[0].to_bytes();
    if name.contains(&b'/') {
        return sys::exec(name, words, variables);
    }
    let path = variables.iter().find_map(|variable| variable.to_bytes().strip_prefix(b"PATH="));
    let mut error = Errno(errno::ENOENT);
    for folder in path.unwrap_or(b"/usr/sbin:/usr/bin:/sbin:/bin").split(|&byte| byte == b':') {
        let folder = if folder.is_empty() { b"." } else { folder };
        match sys::exec(&[folder, b"/", name].concat(), words, variables) {
            Errno(errno::ENOENT | errno::ENOTDIR) => {}
            other => error = other,
        }
    }
    error
}

/// The host cannot name it: MIPS has numbers of its own.
pub fn signal_name(number: u32) -> String {
    macro_rules! names {
        ($($name:ident)+) => { [$((linux_raw_sys::general::$name, stringify!($name))),+] };
    }
    let names = names! {
        SIGABRT SIGALRM SIGBUS SIGFPE SIGHUP SIGILL SIGINT SIGKILL SIGPIPE SIGPROF SIGQUIT SIGSEGV SIGSYS
        SIGTERM SIGTRAP SIGUSR1 SIGUSR2 SIGXCPU SIGXFSZ
    };
    names
        .iter()
        .find(|known| known.0 == number)
        .map_or_else(|| format!("signal {number}"), |it| it.1.into())
}
