//! The vector registers of `--vector-regs`, at the widths that this machine has.

use linux_raw_sys::errno;
use perf_regs_events::Attr;
use perf_regs_uapi::sample::field;
use perf_regs_uapi::vector::{MAX_WORDS, Request, Selection};

use crate::failure::Result;
use crate::sys::{self, Errno};

/// Where a register's length depends on the CPU, it gets the longest: a task may change its own.
/// The kernel is asked with `trial`, an event that it accepts without vectors.
pub fn request(names: &str, trial: Attr, cpu: u32) -> Result<Request> {
    let wanted = Request::parse(sys::ABI.registers, names).map_err(|error| failure!("{error}"))?;
    let widest = |wanted: Selection, alone: fn(Selection) -> Request| {
        let is_fixed = wanted.words != 0 || wanted.mask.is_empty();
        let widths = if is_fixed { wanted.words..=wanted.words } else { 1..=MAX_WORDS };
        for own in widths.rev().map(|words| Selection { words, ..wanted }) {
            match sys::open_event(&trial.vectors(field::REGS_USER, &alone(own)), 0, cpu, None) {
                Ok(_) => return Ok(own),
                Err(Errno(errno::E2BIG)) => fail!(
                    "this kernel cannot sample vector registers: that takes Linux 7.3 with \
                     perf-regs's patches, which a guest gets with --kernel-version 7.3"
                ),
                Err(_) => {}
            }
        }
        fail!(
            "cannot sample `{names}`: this CPU lacks them, or this kernel lacks perf-regs's patches"
        )
    };
    Ok(Request {
        vectors: widest(wanted.vectors, |vectors| Request { vectors, ..Request::NONE })?,
        predicates: widest(wanted.predicates, |predicates| Request {
            predicates,
            ..Request::NONE
        })?,
    })
}
