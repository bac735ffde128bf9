// SPDX-License-Identifier: GPL-2.0-only

//! Safe ways for the cases to call the exported symbols, and the memory that those write to.
//!
//! The cases are linked with the backends, so each call goes through `black_box`. Otherwise it
//! would be inlined, and the symbol that C calls would go untested.

use core::hint::black_box;
use core::mem::{MaybeUninit, zeroed};

use perf_regs_arch::kernel::{Frame, Native, Port, skid};
use perf_regs_core::Backend;
use perf_regs_core::skid::{Mode, Origin};
use perf_regs_uapi::sample::Layout;
use perf_regs_uapi::{Abi, RegMask};
use spin::Mutex;

use crate::kunit::c;

/// What the ring holds where nothing was written.
pub const UNTOUCHED: u64 = 0xdead_beef_dead_beef;
/// More than any record of the cases.
pub const RECORD_WORDS: usize = 128;
/// The largest page that a kernel may have.
const PAGE_WORDS: usize = (64 << 10) / 8;

/// The end of a ring, and its first page. They are too big for a kernel stack.
pub struct Ring {
    pub tail: [u64; RECORD_WORDS],
    pub first_page: [u64; PAGE_WORDS],
}

pub static RING: Mutex<Ring> =
    Mutex::new(Ring { tail: [0; RECORD_WORDS], first_page: [0; PAGE_WORDS] });

/// A frame as a PMU driver passes it: on x86, with a pointer to xmm registers after it.
#[repr(C, align(8))]
pub struct DriverFrame<'a> {
    pub frame: Frame,
    pub xmm: Option<&'a [u64; 32]>,
}

impl DriverFrame<'_> {
    fn raw(&self) -> *mut c::pt_regs {
        (&raw const *self).cast_mut().cast()
    }

    /// What the backend itself says of a general register.
    pub fn general(&self, number: u32) -> u64 {
        // SAFETY: The frame is ours, and no extended register is wanted.
        unsafe { Native::at(self.raw(), Native::ARCH.general) }.general(&self.frame, number)
    }

    /// `perf_reg_value`
    pub fn value(&self, index: i32) -> u64 {
        // SAFETY: It only reads, and `Self` is laid out as `struct x86_perf_regs` is.
        unsafe {
            black_box(c::perf_reg_value as unsafe extern "C" fn(_, _) -> _)(self.raw(), index)
        }
    }
}

/// `perf_reg_validate`, called from C.
pub fn validate(mask: RegMask) -> i32 {
    // SAFETY: It reads the mask.
    unsafe { c::perf_regs_test_validate(&mask.bits()) }
}

impl Ring {
    /// Lets `write` loose with `room` words left before the ring wraps. Returns the words written.
    fn write(&mut self, room: usize, write: impl FnOnce(*mut c::perf_output_handle)) -> usize {
        self.tail.fill(UNTOUCHED);
        self.first_page[..RECORD_WORDS].fill(UNTOUCHED);
        let (tail, first_page) = (self.tail.as_mut_ptr(), self.first_page.as_mut_ptr());
        let room = room.clamp(1, RECORD_WORDS);
        let mut handle = MaybeUninit::uninit();
        // SAFETY: Both parts are as large as the handle takes them to be, and `self` is the only
        // ring.
        unsafe {
            c::perf_regs_test_open_ring(
                handle.as_mut_ptr(),
                tail.cast(),
                8 * room as u32,
                first_page.cast(),
            );
            write(handle.as_mut_ptr());
            let handle = handle.assume_init();
            let end = c::perf_regs_test_ring_position(&raw const handle).addr();
            if handle.page == 0 {
                room + (end - first_page.addr()) / 8
            } else {
                (end - tail.addr()) / 8
            }
        }
    }

    /// `perf_regs_output`, for a mask that is valid. Returns the words written.
    pub fn dump(&mut self, room: usize, abi: Abi, mask: RegMask, frame: &DriverFrame) -> usize {
        let (regs, bits) = (c::perf_regs { abi: abi.word(), regs: frame.raw() }, mask.bits());
        let output = black_box(c::perf_regs_output as unsafe extern "C" fn(_, _, _));
        // SAFETY: The ring has room for any dump.
        self.write(room, |handle| unsafe { output(handle, &raw const regs, &raw const bits) })
    }

    /// Has the perf core write a whole sample that PEBS filled in, and returns the record.
    pub fn pebs_record(
        &mut self,
        layout: &Layout,
        addr: u64,
        branches: &mut Branches,
        skid: Skid,
    ) -> Option<&[u8]> {
        // SAFETY: The event lives until its release, and the sample is filled in before it is used.
        // The record is far smaller than the ring's tail.
        let words = unsafe {
            let attr = c::perf_event_attr {
                sample_type: layout.sample_type,
                sample_regs_user: layout.regs_user.bits(),
                sample_regs_intr: layout.regs_intr.bits(),
                ..zeroed()
            };
            let event = c::perf_regs_test_event(&attr).as_mut()?;
            let (mut data, mut frame) =
                (MaybeUninit::uninit(), DriverFrame { frame: Frame::ZERO, xmm: None });
            let (data, interrupted) = (data.as_mut_ptr(), (&raw mut frame).cast());
            c::perf_regs_test_irq_disable();
            c::perf_regs_test_kernel_frame(interrupted);
            c::perf_regs_test_pebs_sample(
                data,
                event,
                interrupted,
                &addr,
                (&raw mut *branches).cast(),
            );
            let regs = match skid {
                Skid::Ignored => interrupted,
                Skid::Here => {
                    let clean = c::perf_regs_clean_skid as unsafe extern "C" fn(_, _, _) -> _;
                    let regs = black_box(clean)(&raw const attr, data, interrupted);
                    c::perf_regs_test_write_back(data, regs);
                    regs
                }
                Skid::From(mode, origin, user) => skid::clean_from::<Native>(
                    &attr,
                    data,
                    mode,
                    origin,
                    user.map(DriverFrame::raw),
                ),
                Skid::WithDumps(origin, user) => {
                    c::perf_regs_test_ibs_dumps(data, event, user.raw());
                    skid::clean_from::<Native>(&attr, data, Mode::Vdso, origin, Some(user.raw()))
                }
            };
            let words = self
                .write(RECORD_WORDS, |handle| c::perf_regs_test_record(handle, event, data, regs));
            c::perf_regs_test_irq_enable();
            c::perf_event_release_kernel(event);
            words
        };
        let record = self.tail.get(..words)?;
        // SAFETY: Words are bytes too.
        Some(unsafe { core::slice::from_raw_parts(record.as_ptr().cast(), size_of_val(record)) })
    }
}

/// What is done about a crafted sample's skid.
#[derive(Clone, Copy)]
pub enum Skid<'a> {
    /// Nothing, as in a stock kernel.
    Ignored,
    /// `perf_regs_clean_skid`, which finds itself in a kernel thread. Its stand-ins are written to.
    Here,
    /// The same, as if it had found this origin and user frame.
    From(Mode, Origin, Option<&'a DriverFrame<'a>>),
    /// The same, after the driver has filled in and sized both dumps.
    WithDumps(Origin, &'a DriverFrame<'a>),
}

/// A `struct perf_branch_stack` with one entry.
#[repr(C)]
pub struct Branches {
    count: u64,
    hw_index: u64,
    pub entry: [u64; 3],
}

impl Branches {
    pub fn one(from: u64, to: u64) -> Self {
        Self { count: 1, hw_index: 0, entry: [from, to, 0] }
    }
}

/// Places in the entry code.
#[cfg(target_arch = "x86_64")]
pub fn entry_labels() -> c::entry_labels {
    let mut labels = MaybeUninit::uninit();
    // SAFETY: The helper fills in every field.
    unsafe {
        c::perf_regs_test_entry_labels(labels.as_mut_ptr());
        labels.assume_init()
    }
}

/// The current task's user frame, replaced for a while. A kernel thread never uses its own.
#[cfg(target_arch = "x86_64")]
pub struct UserFrame {
    place: *mut Frame,
    saved: Frame,
}

#[cfg(target_arch = "x86_64")]
impl UserFrame {
    pub fn plant(frame: Frame) -> Self {
        // SAFETY: The frame is at the top of our own stack.
        unsafe {
            let place =
                c::perf_regs_helper_task_pt_regs(c::perf_regs_helper_current()).cast::<Frame>();
            Self { place, saved: place.replace(frame) }
        }
    }

    pub fn address(&self) -> u64 {
        self.place.addr() as u64
    }

    /// `perf_reg_abi`
    pub fn abi(&self) -> u64 {
        // SAFETY: The current task is alive.
        unsafe {
            black_box(c::perf_reg_abi as unsafe extern "C" fn(_) -> _)(c::perf_regs_helper_current())
        }
    }

    /// `perf_get_regs_user` in an NMI at `interrupted`: the ABI word, and the frame if there is
    /// one.
    pub fn seen_from_nmi(&self, interrupted: &DriverFrame) -> (u64, Option<Frame>) {
        let (mut out, mut copy) =
            (c::perf_regs { abi: 9, regs: core::ptr::null_mut() }, Frame::ZERO);
        // SAFETY: All three point to what the helper takes them for.
        unsafe {
            c::perf_regs_test_user_regs_in_nmi(&mut out, interrupted.raw(), (&raw mut copy).cast())
        };
        (out.abi, (!out.regs.is_null()).then_some(copy))
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for UserFrame {
    fn drop(&mut self) {
        // SAFETY: As in `plant`.
        unsafe { self.place.write(self.saved.clone()) }
    }
}
