//! The system calls that the standard library lacks. All of the probe's `unsafe` is here, for those
//! that rustix lacks too or cannot make safe.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{mem, ptr};

use perf_regs_events::{Attr, Ring};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
pub use rustix::param::page_size;
use rustix::process::{Pid, Uid, geteuid};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity, set_thread_res_uid};

fn check<T: Default + PartialOrd>(result: T) -> Result<T> {
    if result < T::default() { Err(Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
///
/// `result` is that of a call which returns a new descriptor.
unsafe fn descriptor(result: c_long) -> Result<OwnedFd> {
    // SAFETY: The descriptor is new, so nothing else owns it.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as c_int) })
}

pub fn perf_event_open(attr: &Attr, pid: i32, cpu: i32, group: Option<&File>) -> Result<File> {
    const FD_CLOEXEC: c_long = 8;
    let mut attr = *attr;
    attr.size = size_of::<Attr>() as u32;
    let group = group.map_or(-1, File::as_raw_fd);
    // SAFETY: The kernel stays within the `size` bytes of `attr`, and returns a new descriptor.
    unsafe {
        let call = libc::SYS_perf_event_open;
        descriptor(libc::syscall(call, &raw mut attr, pid, cpu, group, FD_CLOEXEC)).map(File::from)
    }
}

/// The `ioctl` requests that the probe makes of an event. None takes a pointer.
#[derive(Clone, Copy)]
pub enum Control<'a> {
    Enable,
    Disable,
    /// Enable it for this many overflows.
    Refresh(u16),
    SetBpf(&'a OwnedFd),
    /// Whether it takes live stacks. Only our kernels know this.
    LiveStack(bool),
}

pub fn control(event: &File, control: Control) -> Result<()> {
    const PERF: u32 = b'$' as u32;
    let (request, argument) = match control {
        Control::Enable => (libc::_IO(PERF, 0), 0),
        Control::Disable => (libc::_IO(PERF, 1), 0),
        Control::Refresh(count) => (libc::_IO(PERF, 2), count.into()),
        Control::SetBpf(program) => (libc::_IOW::<u32>(PERF, 8), program.as_raw_fd()),
        Control::LiveStack(is_live) => (libc::_IO(PERF, 0x70), is_live.into()),
    };
    // SAFETY: Each of these requests takes a number, and touches no memory of ours.
    check(unsafe { libc::ioctl(event.as_raw_fd(), request, c_long::from(argument)) }).map(drop)
}

/// Has the test PMU, whose `device` this is, interrupt `cpu` with an NMI.
pub fn send_nmi(device: &File, cpu: u32) -> Result<()> {
    let request = libc::_IO(b's'.into(), 4);
    // SAFETY: The request takes a number, and touches no memory of ours.
    check(unsafe { libc::ioctl(device.as_raw_fd(), request, cpu as c_long) }).map(drop)
}

/// Has the test kernel, whose `device` this is, use the vector unit in each page fault of a task.
pub fn use_vectors_in_faults(device: &File, pid: u32) -> Result<()> {
    let request = libc::_IO(b'v'.into(), 1);
    // SAFETY: The request takes a number, and touches no memory of ours.
    check(unsafe { libc::ioctl(device.as_raw_fd(), request, pid as c_long) }).map(drop)
}

/// Loads a BPF program of the type that runs on an event's overflow.
pub fn load_bpf(instructions: &[[u8; 8]]) -> Result<OwnedFd> {
    const PROG_LOAD: c_int = 5;
    const PROG_TYPE_PERF_EVENT: u32 = 7;
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: u64,
        licence: u64,
    }
    let load = Load {
        kind: PROG_TYPE_PERF_EVENT,
        count: instructions.len() as u32,
        instructions: instructions.as_ptr().expose_provenance() as u64,
        licence: c"Dual MIT/GPL".as_ptr().expose_provenance() as u64,
    };
    // SAFETY: The kernel only reads `load` and what it points to, and returns a new descriptor.
    unsafe { descriptor(libc::syscall(libc::SYS_bpf, PROG_LOAD, &load, size_of::<Load>())) }
}

/// An event's memory, which the kernel may write to at any time.
pub struct Mapping {
    start: *mut u8,
    len: usize,
}

impl Mapping {
    /// Maps at least `bytes` of data.
    pub fn ring(event: &File, bytes: usize, backward: bool) -> Result<Ring<Self>> {
        let len = page_size() + bytes.max(page_size()).next_power_of_two();
        let access = ProtFlags::READ | if backward { ProtFlags::empty() } else { ProtFlags::WRITE };
        // SAFETY: The kernel picks the address, so no existing memory is replaced.
        let start = unsafe { mmap(ptr::null_mut(), len, access, MapFlags::SHARED, event, 0) }?;
        Ok(Ring::new(Self { start: start.cast(), len }, backward))
    }
}

// SAFETY: `ring` maps it so, and only `drop` unmaps it.
unsafe impl perf_regs_events::Mapping for Mapping {
    fn control(&self) -> *mut u8 {
        self.start
    }

    fn data(&self) -> *const [u64] {
        let page = page_size();
        ptr::slice_from_raw_parts(self.start.wrapping_add(page).cast(), (self.len - page) / 8)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: This is the whole mapping, and no borrow of it outlives `self`.
        unsafe { munmap(self.start.cast(), self.len) }.ok();
    }
}

/// A file in memory that stays open across `exec`.
pub fn memory_file() -> Result<File> {
    Ok(memfd_create("workload", MemfdFlags::empty())?.into())
}

/// A copy of a descriptor that stays open across `exec`.
pub fn inheritable(file: &impl AsFd) -> Result<OwnedFd> {
    Ok(rustix::io::dup(file)?)
}

/// Waits until a read would not block. False if `patience` runs out first.
pub fn readable(file: &impl AsFd, patience: Duration) -> Result<bool> {
    let patience = Timespec::try_from(patience).map_err(Error::other)?;
    Ok(poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&patience))? > 0)
}

/// What `uname -m` prints.
pub fn machine() -> String {
    rustix::system::uname().machine().to_string_lossy().into_owned()
}

/// The kernel's major and minor version.
pub fn version() -> [u32; 2] {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
    [numbers.next(), numbers.next()].map(Option::unwrap_or_default)
}

/// The CPUs on which the probe and its tasks may run.
pub fn allowed_cpus() -> Result<Vec<u32>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as u32).collect())
}

/// Lets a task run only on `cpu`. A `pid` of 0 is the probe.
pub fn move_task(pid: u32, cpu: u32) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu as usize);
    Ok(sched_setaffinity(Pid::from_raw(pid.cast_signed()), &only)?)
}

/// Keeps the probe, and the tasks that it starts, on one CPU until it is dropped.
pub struct Pinned {
    pub cpu: u32,
    before: CpuSet,
}

impl Pinned {
    pub fn here() -> Result<Self> {
        Self::on(rustix::thread::sched_getcpu() as u32)
    }

    pub fn on(cpu: u32) -> Result<Self> {
        let before = sched_getaffinity(None)?;
        move_task(0, cpu).map(|()| Self { cpu, before })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        sched_setaffinity(None, &self.before).ok();
    }
}

/// Makes a thread that runs as root, and the tasks that it starts, an ordinary user's until it is
/// dropped.
pub struct Unprivileged {
    was_root: bool,
}

impl Unprivileged {
    pub fn new() -> Result<Self> {
        const NOBODY: Uid = Uid::from_raw_unchecked(65534);
        let was_root = geteuid().is_root();
        if was_root {
            set_thread_res_uid(NOBODY, NOBODY, Uid::ROOT)?;
        }
        Ok(Self { was_root })
    }
}

impl Drop for Unprivileged {
    fn drop(&mut self) {
        if self.was_root {
            set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT).ok();
        }
    }
}

/// Has `event` signal its overflows to the probe. Each signal is queued, as a `signalfd_siginfo`,
/// on the returned file. The signal stays blocked, and none from an earlier event is left over.
pub fn overflow_signals(event: &File) -> Result<File> {
    const F_SETSIG: c_int = 10;
    let (fd, signal) = (event.as_raw_fd(), libc::SIGRTMIN());
    // SAFETY: All zeros is the empty set and a time of nothing. Both outlive the calls that read
    // them, the `fcntl` commands take numbers, and `signalfd` returns a new descriptor.
    unsafe {
        let (mut set, now) = mem::zeroed::<(libc::sigset_t, libc::timespec)>();
        libc::sigaddset(&mut set, signal);
        check(libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut()))?;
        while libc::sigtimedwait(&set, ptr::null_mut(), &now) > 0 {}
        check(libc::fcntl(fd, libc::F_SETOWN, libc::getpid()))?;
        check(libc::fcntl(fd, F_SETSIG, signal))?;
        check(libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC))?;
        descriptor(libc::signalfd(-1, &set, libc::SFD_CLOEXEC).into()).map(File::from)
    }
}
