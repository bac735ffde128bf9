//! Processes, signals, clocks and limits.

use alloc::vec::Vec;
use core::ffi::CStr;

use linux_raw_sys::general::{
    _NSIG, O_CLOEXEC, O_NONBLOCK, RLIMIT_NOFILE, SIG_BLOCK, SIG_SETMASK, SIGCHLD, WNOHANG,
};
use linux_raw_sys::prctl::{PR_SET_CHILD_SUBREAPER, PR_SET_NAME};

use super::call::{Errno, Result};
use super::file::{File, terminated};

pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: It takes only a number.
        unsafe { syscall!(__NR_exit_group, status) }.ok();
    }
}

pub fn own_pid() -> u32 {
    // SAFETY: It takes nothing.
    unsafe { syscall!(__NR_getpid) }.map_or(0, |pid| pid as u32)
}

/// Gives the child's id, or 0 in the child.
pub fn fork() -> Result<u32> {
    // SAFETY: The child shares no memory, and we have no other thread that could hold a lock.
    unsafe { syscall!(__NR_clone, SIGCHLD) }.map(|pid| pid as u32)
}

/// It returns only if it fails.
pub fn exec(path: &[u8], arguments: &[&CStr], variables: &[&CStr]) -> Errno {
    let list = |words: &[&CStr]| -> Vec<_> {
        words.iter().map(|word| word.as_ptr()).chain([core::ptr::null()]).collect()
    };
    let (path, arguments, variables) = (terminated(path), list(arguments), list(variables));
    // SAFETY: Each string ends with a NUL, and each list with a null pointer.
    let result =
        unsafe { syscall!(__NR_execve, path.as_ptr(), arguments.as_ptr(), variables.as_ptr()) };
    result.err().unwrap_or(Errno(0))
}

/// A child that has ended, with its status as `wait` gives it. It fails if there is no child at
/// all.
pub fn reap() -> Result<Option<(u32, u32)>> {
    let mut status = 0u32;
    // SAFETY: The kernel writes one `int`.
    let pid = unsafe { syscall!(__NR_wait4, -1isize, &raw mut status, WNOHANG) }?;
    Ok((pid != 0).then_some((pid as u32, status)))
}

/// Waits for a child. Gives the signal that stopped it, unless it has ended.
pub fn wait_for_stop(pid: u32) -> Option<u32> {
    const STOPPED: u32 = 0x7f;
    let mut status = 0u32;
    // SAFETY: The kernel writes one `int`.
    unsafe { syscall!(__NR_wait4, pid, &raw mut status, 0) }.ok()?;
    (status & 0xff == STOPPED).then_some(status >> 8 & 0xff)
}

/// The requests of `ptrace` that are the same on every CPU.
#[derive(Clone, Copy)]
pub enum Trace {
    /// The parent traces this process.
    Me,
    /// A stopped process goes on, with this signal or with 0, until it enters or leaves a system
    /// call.
    ToSystemCall(u32, u32),
    Detach(u32),
}

pub fn trace(request: Trace) -> Result {
    let (number, pid, signal) = match request {
        Trace::Me => (0, 0, 0),
        Trace::ToSystemCall(pid, signal) => (24, pid, signal),
        Trace::Detach(pid) => (17, pid, 0),
    };
    // SAFETY: Each of these requests takes only numbers.
    unsafe { syscall!(__NR_ptrace, number, pid, 0, signal) }.map(drop)
}

/// Signals one process. Signal 0 only asks whether it is there.
pub fn kill(pid: u32, signal: u32) -> Result {
    let pid =
        i32::try_from(pid).ok().filter(|&pid| pid > 0).ok_or(Errno(linux_raw_sys::errno::ESRCH))?;
    // SAFETY: It takes only numbers.
    unsafe { syscall!(__NR_kill, pid, signal) }.map(drop)
}

/// Orphans among our descendants become our children.
pub fn adopt_orphans() -> Result {
    // SAFETY: It takes only numbers.
    unsafe { syscall!(__NR_prctl, PR_SET_CHILD_SUBREAPER, 1) }.map(drop)
}

pub fn set_own_name(name: &CStr) {
    // SAFETY: The name ends with a NUL.
    unsafe { syscall!(__NR_prctl, PR_SET_NAME, name.as_ptr()) }.ok();
}

/// A `sigset_t`.
#[derive(Clone, Copy, Default)]
pub struct Signals([usize; _NSIG as usize / usize::BITS as usize]);

impl Signals {
    /// Adds a signal whose number is at most 32.
    pub fn add(&mut self, signal: u32) {
        self.0[0] |= 1 << (signal - 1);
    }

    pub fn remove(&mut self, signal: u32) {
        self.0[0] &= !(1 << (signal - 1));
    }

    /// Blocks them. Gives those that were blocked before, and a file from which they can be read.
    pub fn catch(self) -> Result<(Self, File)> {
        let (mut before, size) = (Self::default(), size_of::<Self>());
        // SAFETY: Both sets have that size, and the descriptor is new.
        unsafe {
            syscall!(__NR_rt_sigprocmask, SIG_BLOCK, &raw const self.0, &raw mut before.0, size)?;
            let file =
                syscall!(__NR_signalfd4, -1isize, &raw const self.0, size, O_CLOEXEC | O_NONBLOCK)?;
            Ok((before, File::new(file)))
        }
    }

    /// Blocks these and no others.
    pub fn restore(self) {
        // SAFETY: The set has that size.
        unsafe {
            syscall!(__NR_rt_sigprocmask, SIG_SETMASK, &raw const self.0, 0, size_of::<Self>())
        }
        .ok();
    }
}

/// Room for any CPU's `sigaction`. After `exec` it is all zeros, unless the signal is ignored.
type Action = [u64; 8];

pub fn is_ignored(signal: u32) -> bool {
    let mut action = Action::default();
    // SAFETY: The kernel writes one `sigaction`.
    unsafe { syscall!(__NR_rt_sigaction, signal, 0, &raw mut action, size_of::<Signals>()) }.ok();
    action != Action::default()
}

/// Gives a signal its default action.
pub fn reset_signal(signal: u32) {
    let action = Action::default();
    // SAFETY: The kernel reads one `sigaction`, which names no handler.
    unsafe { syscall!(__NR_rt_sigaction, signal, &raw const action, 0, size_of::<Signals>()) }.ok();
}

/// The time of `clock`, in nanoseconds.
pub fn time(clock: u32) -> u64 {
    let mut time = [0usize; 2];
    // SAFETY: The kernel writes two `long`s.
    unsafe { syscall!(__NR_clock_gettime, clock, &raw mut time) }.ok();
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Raises our own limit on open files as far as anyone may.
pub fn allow_many_files() {
    let mut limits = [0u64; 2];
    // SAFETY: The kernel writes, and then reads, two `u64`s.
    unsafe {
        if syscall!(__NR_prlimit64, 0, RLIMIT_NOFILE, 0, &raw mut limits).is_ok() {
            limits[0] = limits[1];
            syscall!(__NR_prlimit64, 0, RLIMIT_NOFILE, &raw const limits).ok();
        }
    }
}

/// What `uname` prints with `-n`, `-r` and `-m`.
pub fn uname() -> [Vec<u8>; 3] {
    let mut fields = [[0u8; 65]; 6];
    // SAFETY: That is a `new_utsname`.
    unsafe { syscall!(__NR_uname, &raw mut fields) }.ok();
    [1, 2, 4].map(|index| fields[index].into_iter().take_while(|&byte| byte != 0).collect())
}

/// The bytes of a page: the least that `mprotect` takes for aligned.
pub fn page_size() -> usize {
    // SAFETY: With a length of 0 it changes nothing.
    let is_aligned = |&size: &usize| unsafe { syscall!(__NR_mprotect, size, 0, 0) }.is_ok();
    (12..20).map(|bits| 1 << bits).find(is_aligned).unwrap_or(1 << 12)
}
