//! What a C library and `std` would supply: the way into `main`, a heap, and the end of a panic.

#![expect(unsafe_code, reason = "the kernel hands over raw memory")]

use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::ffi::{CStr, c_char};
use core::fmt::Write;
use core::ptr;

use crate::sys;

/// # Safety
///
/// `stack` is the process's first stack pointer.
#[unsafe(no_mangle)]
unsafe extern "C" fn recorder_start(stack: *const *const c_char) -> ! {
    let mut next = stack;
    // After a count come the arguments and then the variables, each up to a null pointer.
    let mut list = || -> Vec<_> {
        // SAFETY: The kernel has laid the stack out so, and nothing changes it.
        core::iter::from_fn(|| unsafe {
            next = next.add(1);
            (!next.read().is_null()).then(|| CStr::from_ptr(next.read()))
        })
        .collect()
    };
    sys::exit(crate::run(&list(), &list()))
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    struct Errors;

    impl Write for Errors {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            sys::STDERR.write_all(text.as_bytes()).map_err(|_| core::fmt::Error)
        }
    }

    writeln!(Errors, "perf-regs-recorder: {info}").ok();
    sys::exit(101)
}

/// A larger block is a mapping of its own.
const LARGEST_CLASS: usize = 16 << 10;
const CHUNK: usize = 256 << 10;

/// Blocks of a few sizes, which are cut from chunks and kept for the next request of their size.
struct Heap {
    /// For each size, the first free block. A free block starts with the address of the next.
    free: [Cell<*mut u8>; 32],
    /// What is left of the last chunk.
    rest: Cell<(*mut u8, usize)>,
}

// SAFETY: The recorder has one thread, and no signal handler.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap =
    Heap { free: [const { Cell::new(ptr::null_mut()) }; _], rest: Cell::new((ptr::null_mut(), 0)) };

impl Heap {
    /// The free list and the size for `layout`, unless it needs a mapping. The sizes are the powers
    /// of two and the numbers halfway between them.
    fn class(&self, layout: Layout) -> Option<(&Cell<*mut u8>, usize)> {
        let is_small = layout.size() <= LARGEST_CLASS && layout.align() <= 16;
        let power = is_small.then(|| layout.size().max(32).next_power_of_two())?;
        let is_halfway = power > 32 && layout.size() <= power / 4 * 3;
        let list = &self.free[2 * power.ilog2() as usize + usize::from(is_halfway)];
        Some((list, if is_halfway { power / 4 * 3 } else { power }))
    }
}

// SAFETY: Every size is a multiple of 16, so every block is aligned to that; nothing here asks for
// more than a page's alignment. A block is on a free list or in use, never both.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some((list, size)) = self.class(layout) else {
            return sys::map(None, layout.size()).unwrap_or(ptr::null_mut());
        };
        if !list.get().is_null() {
            // SAFETY: A free block starts with an address.
            return list.replace(unsafe { list.get().cast::<*mut u8>().read() });
        }
        if self.rest.get().1 < size {
            let Ok(chunk) = sys::map(None, CHUNK) else { return ptr::null_mut() };
            self.rest.set((chunk, CHUNK));
        }
        let (block, left) = self.rest.get();
        self.rest.set((block.wrapping_add(size), left - size));
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` gave the block for this layout, and the caller has done with it.
        unsafe {
            match self.class(layout) {
                Some((list, _)) => block.cast::<*mut u8>().write(list.replace(block)),
                None => sys::unmap(block, layout.size()),
            }
        }
    }
}
