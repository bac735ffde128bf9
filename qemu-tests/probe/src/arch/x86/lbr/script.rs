//! Writes the scripts that `workload/lbr.S` runs. That program has the probe's own ABI.

use std::ffi::c_long;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};

/// A call instruction of the walker's, by its index.
pub type Site = u8;

const WORD: usize = size_of::<usize>();
const SCRIPT_BYTES: usize = 4096;
/// Where the steps end, and what they point to begins.
const DATA: usize = SCRIPT_BYTES - 256;
const SITE_BYTES: usize = 16;
const SITE_TO_CALLEE: usize = 10;

/// The addresses that a walker reports when it starts, and after each script.
#[derive(Clone, Copy, Default)]
pub struct Hello {
    script: usize,
    thread_stack: usize,
    sites: usize,
    spin: (usize, usize),
    end: usize,
    ret: usize,
    mark: usize,
    syscall: usize,
    branch: usize,
    repeat: usize,
    trap: usize,
}

impl Hello {
    pub const WORDS: usize = 12;

    pub fn decode(words: [usize; Self::WORDS]) -> Self {
        let [script, thread_stack, sites, first, last, handlers @ ..] = words;
        let [end, ret, mark, syscall, branch, repeat, trap] = handlers;
        let spin = (first, last);
        Self { script, thread_stack, sites, spin, end, ret, mark, syscall, branch, repeat, trap }
    }

    /// Where a task is while it is at a mark.
    pub fn spin(&self) -> Range<u64> {
        self.spin.0 as u64..self.spin.1 as u64
    }

    /// The source and the target of a site's call.
    pub fn call(&self, site: Site) -> (u64, u64) {
        let from = self.sites + usize::from(site) * SITE_BYTES;
        (from as u64, (from + SITE_TO_CALLEE) as u64)
    }
}

/// A place in a script.
#[derive(Clone, Copy)]
pub struct Mark {
    pub tag: usize,
    pub turns: usize,
}

pub struct Script {
    hello: Hello,
    steps: Vec<[usize; 6]>,
    data: Vec<u8>,
}

impl Script {
    pub fn new(hello: Hello) -> Self {
        Self { hello, steps: Vec::new(), data: Vec::new() }
    }

    pub fn encode(mut self) -> Vec<u8> {
        self.step(self.hello.end, &[]);
        let mut bytes = words(self.steps.as_flattened());
        assert!(bytes.len() <= DATA && self.data.len() <= SCRIPT_BYTES - DATA, "too long a script");
        bytes.resize(DATA, 0);
        bytes.extend(self.data);
        bytes.resize(SCRIPT_BYTES, 0);
        bytes
    }

    /// Calls through each of `sites` in turn, and stays in the last callee.
    pub fn call(&mut self, sites: &[Site]) -> &mut Self {
        sites
            .iter()
            .fold(self, |script, &site| script.step(script.hello.call(site).0 as usize, &[]))
    }

    pub fn ret(&mut self, times: usize) -> &mut Self {
        (0..times).fold(self, |script, _| script.step(script.hello.ret, &[]))
    }

    /// Spins for long enough to be sampled.
    pub fn mark(&mut self, mark: Mark) -> &mut Self {
        self.step(self.hello.mark, &[mark.tag, mark.turns])
    }

    pub fn repeat(&mut self, times: usize, body: impl FnOnce(&mut Self)) -> &mut Self {
        let first = self.here();
        body(self);
        self.step(self.hello.repeat, &[first, times])
    }

    /// Starts a task that runs `body` and exits, as `clone` does with `flags`.
    pub fn clone(&mut self, flags: i32, body: impl FnOnce(&mut Self)) -> &mut Self {
        let stack = if flags & libc::CLONE_VM == 0 { 0 } else { self.hello.thread_stack };
        self.syscall(libc::SYS_clone, &[flags as usize, stack]);
        let branch = self.steps.len();
        body(self.step(self.hello.branch, &[]));
        self.syscall(libc::SYS_exit, &[]);
        self.steps[branch][1] = self.here();
        self
    }

    pub fn wait_for_child(&mut self) -> &mut Self {
        self.syscall(libc::SYS_wait4, &[-1i32 as usize])
    }

    pub fn exec(&mut self, path: &str) -> &mut Self {
        let path = self.place(format!("{path}\0").as_bytes());
        let argv = self.place(&words(&[path, 0]));
        self.syscall(libc::SYS_execve, &[path, argv, argv + WORD])
    }

    pub fn nap(&mut self, nanoseconds: usize) -> &mut Self {
        let time = self.place(&words(&[0, nanoseconds]));
        self.syscall(libc::SYS_nanosleep, &[time])
    }

    /// `cpu` must be below 64.
    pub fn move_to(&mut self, cpu: u32) -> &mut Self {
        let mask = self.place(&(1u64 << cpu).to_ne_bytes());
        self.syscall(libc::SYS_sched_setaffinity, &[0, size_of::<u64>(), mask])
    }

    pub fn read_byte(&mut self, file: &OwnedFd) -> &mut Self {
        let byte = self.place(&[0]);
        self.syscall(libc::SYS_read, &[file.as_raw_fd() as usize, byte, 1])
    }

    pub fn write_byte(&mut self, file: &OwnedFd) -> &mut Self {
        self.syscall(libc::SYS_write, &[file.as_raw_fd() as usize, self.hello.script, 1])
    }

    pub fn set_enabled(&mut self, event: &OwnedFd, enabled: bool) -> &mut Self {
        let request = libc::_IO(b'$'.into(), u32::from(!enabled));
        self.syscall(libc::SYS_ioctl, &[event.as_raw_fd() as usize, request as usize])
    }

    /// Asks the model to follow the task: see `qemu-tests/kernel/lbr_step.c`.
    pub fn single_step(&mut self) -> &mut Self {
        let ignore = self.place(&words(&[libc::SIG_IGN, 0, 0, 0, 0]));
        let arguments = [libc::SIGTRAP as usize, ignore, 0, size_of::<u64>()];
        self.syscall(libc::SYS_rt_sigaction, &arguments);
        self.step(self.hello.trap, &[])
    }

    fn syscall(&mut self, number: c_long, arguments: &[usize]) -> &mut Self {
        self.step(self.hello.syscall, &[&[number as usize], arguments].concat())
    }

    fn step(&mut self, handler: usize, operands: &[usize]) -> &mut Self {
        let mut step = [handler, 0, 0, 0, 0, 0];
        step[1..=operands.len()].copy_from_slice(operands);
        self.steps.push(step);
        self
    }

    /// The address of the next step.
    fn here(&self) -> usize {
        self.hello.script + size_of_val(&self.steps[..])
    }

    /// Gives the walker `bytes`, and returns their address.
    fn place(&mut self, bytes: &[u8]) -> usize {
        let address = self.hello.script + DATA + self.data.len();
        self.data.extend(bytes);
        address
    }
}

fn words(words: &[usize]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}
