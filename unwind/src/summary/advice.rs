//! What to do about a stack that stopped early, given how its sample was recorded.

use perf_regs_uapi::sample::{Sample, misc};

use crate::Stop;
use crate::process::Backing;
use crate::walk::LARGEST_DUMP;
use crate::walk::Recorded;
use perf_regs_perf_data::{Event, Metadata};

pub struct Circumstances<'a> {
    pub metadata: &'a Metadata,
    pub event: &'a Event,
    pub sample: &'a Sample<'a>,
    pub mode: u16,
    pub recorded: &'a Recorded,
    /// Of the last frame's code.
    pub backing: Backing,
}

impl Circumstances<'_> {
    pub fn remedy(&self, stop: Stop) -> &'static str {
        match (stop, self.backing) {
            (Stop::StackDumpTooSmall, _) => self.for_small_dump(),
            (Stop::NoRegisters, _) => Some(self.for_no_registers()),
            (Stop::ChainEnded, _) => self.for_short_chain(),
            (Stop::Unmapped, _) => Some(
                "none: normal during exec, and where hand-written code keeps no return address",
            ),
            (Stop::BinaryNotFound | Stop::WrongBuildId, Backing::Vdso) => Some(
                "the vDSO is no file: pass --buildid-dir with a copy of the recorder's ~/.debug",
            ),
            (Stop::NoUnwindTable | Stop::BadUnwindTable, Backing::Vdso) => {
                Some("none: the vDSO is built with the kernel")
            }
            (Stop::NoUnwindTable, Backing::Anonymous) => {
                Some("none: code made at run time has no tables, and this keeps no frame pointer")
            }
            _ => None,
        }
        .unwrap_or(stop.remedy())
    }

    fn for_small_dump(&self) -> Option<&'static str> {
        let size = self.sample.stack_user.map_or(0, |stack| stack.reserved);
        (size >= LARGEST_DUMP).then_some(
            "no dump can be larger, with or without perf_regs.stack=live; on x86 and arm64, build \
             with -fno-omit-frame-pointer and record with -g",
        )
    }

    /// Whether a sample that lacks user registers is of a task that has no user stack: the idle
    /// task, a kernel thread, or one that is late in its exit.
    pub fn is_kernel_only(&self) -> bool {
        let was_asked = self.event.has_user_registers() || self.event.has_user_chains();
        let has_none = self.sample.regs_user.is_none_or(|dump| dump.abi().is_none());
        self.mode == misc::KERNEL
            && (self.sample.pid == Some(0) || (was_asked && has_none && !self.is_chain_full()))
    }

    fn for_no_registers(&self) -> &'static str {
        if matches!(self.mode, misc::GUEST_KERNEL | misc::GUEST_USER) {
            "record inside the guest: the host cannot read its stacks"
        } else if self.is_chain_full() {
            FULL_CHAIN
        } else if self.event.has_stack_dumps() || self.event.has_user_chains() {
            "none: the kernel left them out of the sample"
        } else {
            "record this event with --call-graph dwarf"
        }
    }

    fn for_short_chain(&self) -> Option<&'static str> {
        if self.is_chain_full() {
            Some(FULL_CHAIN)
        } else if self.metadata.is_simpleperf {
            Some("none here: simpleperf followed the stack as it recorded, and got no further")
        } else if self.recorded.user.is_empty() {
            Some("record with --call-graph dwarf: this kernel follows no user frame pointers")
        } else {
            None
        }
    }

    fn is_chain_full(&self) -> bool {
        self.recorded.kernel.len() + self.recorded.user.len() == self.event.max_chain
    }
}

const FULL_CHAIN: &str = "the chain is as long as the kernel allows: raise the sysctl \
                          kernel.perf_event_max_stack";
