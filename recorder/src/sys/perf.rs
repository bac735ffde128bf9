//! Events.

use core::ptr;

use linux_raw_sys::ioctl::{PERF_EVENT_IOC_ID, PERF_EVENT_IOC_SET_BPF};
use perf_regs_events::{Attr, Mapping};

use super::call::Result;
use super::file::{Fd, File};
use super::memory::{map, unmap};

/// Opens an event on `cpu` for the task `pid`, or with -1 for every task.
pub fn open_event(attr: &Attr, pid: i32, cpu: u32, leader: Option<Fd>) -> Result<File> {
    const FD_CLOEXEC: u32 = 8;
    let (mut attr, leader) = (*attr, leader.map_or(-1, |leader| leader.0));
    // SAFETY: The kernel stays within the `size` bytes of `attr`, and returns a new descriptor.
    unsafe { syscall!(__NR_perf_event_open, &raw mut attr, pid, cpu, leader, FD_CLOEXEC) }
        .map(File::new)
}

/// The requests that take a number.
#[derive(Clone, Copy)]
pub enum Control {
    Enable,
    Disable,
    /// Write to this other event's ring.
    SetOutput(Fd),
    /// End each stack dump at the top of the stack in use. Only our kernels know it.
    LiveStack,
}

pub fn control(event: Fd, control: Control) -> Result {
    // `_IO('$', 0)`. Where `_IOW` sets the top bit, as on MIPS and PowerPC, `_IO` sets one too.
    const FIRST: u32 = (PERF_EVENT_IOC_SET_BPF >> 31) << 29 | (b'$' as u32) << 8;
    let (number, argument) = match control {
        Control::Enable => (0, 0),
        Control::Disable => (1, 0),
        Control::SetOutput(owner) => (5, owner.0),
        Control::LiveStack => (0x70, 1),
    };
    // SAFETY: Each of these requests takes a number, and touches no memory of ours.
    unsafe { syscall!(__NR_ioctl, event.0, FIRST | number, argument) }.map(drop)
}

pub fn event_id(event: Fd) -> Result<u64> {
    let mut id = 0;
    // SAFETY: The kernel writes one `u64`.
    unsafe { syscall!(__NR_ioctl, event.0, PERF_EVENT_IOC_ID, &raw mut id) }.map(|_| id)
}

/// The mapping of an event's ring.
pub struct RingMemory {
    start: *mut u8,
    data: *const [u64],
    size: usize,
}

impl RingMemory {
    /// Maps a page and at least `bytes` of data.
    pub fn new(event: Fd, page_size: usize, bytes: usize) -> Result<Self> {
        let bytes = bytes.max(page_size).next_power_of_two();
        let start = map(Some(event), page_size + bytes)?;
        let data = ptr::slice_from_raw_parts(start.wrapping_add(page_size).cast(), bytes / 8);
        Ok(Self { start, data, size: page_size + bytes })
    }
}

// SAFETY: `new` maps it so, and only `drop` unmaps it.
unsafe impl Mapping for RingMemory {
    fn control(&self) -> *mut u8 {
        self.start
    }

    fn data(&self) -> *const [u64] {
        self.data
    }
}

impl Drop for RingMemory {
    fn drop(&mut self) {
        // SAFETY: This is the whole mapping, and no borrow of it outlives `self`.
        unsafe { unmap(self.start, self.size) }
    }
}
