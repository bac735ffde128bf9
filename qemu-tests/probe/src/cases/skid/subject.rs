use perf_regs_uapi::sample::{context, misc};
use perf_regs_uapi::skid::is_skid;
use perf_regs_uapi::{Abi, Endian, RegMask};

use super::Source;
use crate::case::Context;
use crate::cases::{Budget, tasks};
use crate::kernel::Kernel;
use crate::outcome::{Attempt, Result, ensure};
use crate::perf::{Sampler, Taken};
use crate::sys::Unprivileged;
use crate::workload::{Hello, Rows, Task, action};

/// A task under an event that skids.
pub struct Subject {
    pub source: Source,
    pub task: Task,
    pub judge: Judge,
}

/// Knows what the task's samples must say.
pub struct Judge {
    kernel: &'static Kernel,
    pub rows: Rows,
    pub hello: Hello,
    pub vdso: Option<u64>,
    /// The kernel was booted with `perf_regs.skid=zero`.
    zero: bool,
    /// The user registers that the kernel gives as all ones here.
    pub untrusted: RegMask,
}

/// Runs `check` as an ordinary user, on a new subject for each source that there is.
pub fn each_source(cx: &Context, mut check: impl FnMut(Subject) -> Result) -> Result {
    let _user = Unprivileged::new().attempt("give up root")?;
    let sources = Source::all(Source::in_call())?;
    sources.into_iter().try_for_each(|source| check(Subject::new(cx, source)?))
}

impl Subject {
    pub fn new(cx: &Context, source: Source) -> Result<Self> {
        let (task, rows) = source.spawn(cx.workload)?;
        let mode = cx.machine.boot_parameter("perf_regs.skid");
        let judge = Judge {
            kernel: cx.kernel,
            rows,
            hello: task.hello,
            vdso: task.vdso()?.map(|range| range.start),
            zero: mode.is_some_and(|mode| mode.eq_ignore_ascii_case("zero")),
            untrusted: RegMask::EMPTY,
        };
        Ok(Self { source, task, judge })
    }

    /// Makes system calls for about one overflow, and counts the samples. With
    /// [`action::IN_CHILD`] there are more calls, since a child starts a new period.
    pub fn step(
        &mut self,
        sampler: &mut Sampler,
        actions: u64,
        mut visit: impl FnMut(&Judge, &Taken) -> Result,
    ) -> Result<usize> {
        let calls = if self.source.on_request() { 1 } else { 50 };
        let calls = calls * if actions & action::IN_CHILD == 0 { 1 } else { 16 };
        self.task.run(actions | action::SYSCALL, calls)?;
        let samples = sampler.drain(|taken| visit(&self.judge, taken))?;
        ensure!(
            samples == calls || !self.source.on_request(),
            "samples are missing",
            "{}: {calls} overflows gave {samples} samples",
            self.source.name
        );
        Ok(samples)
    }

    /// Steps until `check` has returned true for a few samples, and counts all of them.
    pub fn until_few(
        &mut self,
        sampler: &mut Sampler,
        actions: u64,
        mut check: impl FnMut(&Judge, &Taken) -> Result<bool>,
    ) -> Result<usize> {
        const WANTED: usize = 6;
        let (mut budget, mut found, mut total) = (Budget::new(), 0, 0);
        while found < WANTED {
            let samples = self.step(sampler, actions, |judge, taken| {
                check(judge, taken).map(|hit| found += usize::from(hit))
            })?;
            total += samples;
            budget.spend(samples, found, WANTED)?;
        }
        Ok(total)
    }
}

impl Judge {
    /// Whether it skidded, cleaned or not.
    pub fn skidded(&self, taken: &Taken) -> bool {
        !taken.in_user_mode() || is_skid(taken.ip(), self.vdso)
    }

    /// What a kernel that passes [`Judge::check`] does.
    pub fn observed(&self) -> String {
        match (self.zero, self.vdso) {
            (true, _) => "IP 0, REGS_INTR ABI 0",
            (false, Some(_)) => "IP at the vDSO, REGS_INTR zeroed",
            (false, None) => "IP 0, REGS_INTR zeroed",
        }
        .into()
    }

    /// Checks any sample of the task. Returns whether it skidded into the planted system call.
    pub fn check(&self, taken: &Taken) -> Result<bool> {
        let (abi, skidded) = (self.rows.abi, self.skidded(taken));
        // What a system call does not save, it leaves behind for user mode to see.
        if skidded || abi.call.unsaved.is_empty() {
            self.check_no_address(taken)?;
        }
        if !skidded {
            return Ok(false);
        }
        if taken.regs_user.is_some_and(|dump| dump.abi().is_none()) {
            return self.check_without_memory(taken).map(|()| false);
        }
        match self.zero {
            true => self.check_cleaned(taken, 0, Abi::NONE)?,
            false => self.check_cleaned(taken, self.vdso.unwrap_or(0), abi.width.word())?,
        }

        let pc = self.hello.syscall.end;
        if taken.user(abi.numbering.pc) != Some(pc) {
            return Ok(false);
        }
        // A free-running counter can also catch the call after it has stored its result.
        let expect = self.rows.in_call(pc).ignoring(RegMask::bit(abi.call.result));
        let expect = self.untrusted.iter().fold(expect, |it, number| it.with(number, u64::MAX));
        expect.check_user(taken)?;
        self.check_chain(taken, pc).map(|()| true)
    }

    /// Checks that the call chain, if there is one, starts at `pc`.
    pub fn check_chain(&self, taken: &Taken, pc: u64) -> Result {
        let chain = taken.callchain.iter().flat_map(|chain| chain.iter());
        let first = chain.into_iter().find(|&word| word < context::MAX).unwrap_or(pc);
        ensure!(first == pc, "wrong call chain", "call chain: expected {pc:#x}, actual {first:#x}");
        Ok(())
    }

    /// Checks a sample of idle, of a kernel thread or of a task late in its exit.
    pub fn check_without_memory(&self, taken: &Taken) -> Result {
        self.check_no_address(taken)?;
        tasks::check_no_user_state(taken)?;
        self.check_cleaned(taken, 0, Abi::NONE)
    }

    fn check_cleaned(&self, taken: &Taken, ip: u64, word: Abi) -> Result {
        let abi = self.rows.abi;
        let name = abi.name;
        ensure!(
            taken.in_user_mode() || taken.ip() != 0,
            "a kernel-mode sample with IP 0",
            "{name}: IP is hidden, but misc is {:#x}",
            taken.misc
        );
        ensure!(
            taken.ip() == ip,
            "wrong IP",
            "{name} IP: expected {ip:#x}, actual {:#x}",
            taken.ip()
        );
        ensure!(
            taken.in_user_mode() && taken.misc & misc::EXACT_IP == 0,
            "wrong misc",
            "{name} misc: expected user mode and no exact IP, actual {:#x}",
            taken.misc
        );
        let address = taken.addr.unwrap_or(0);
        ensure!(address == 0, "a data address", "{name} ADDR is {address:#x}");
        let physical = taken.phys_addr.unwrap_or(0);
        ensure!(physical == 0, "a physical address", "{name} PHYS_ADDR is {physical:#x}");

        let Some(dump) = taken.regs_intr else { return Ok(()) };
        let pcs = RegMask::bit(abi.numbering.pc) | RegMask::bit(self.kernel.numbering.pc);
        let value = |number| if pcs.contains(number) { abi.width.extend(ip) } else { 0 };
        let expect = self.rows.at(ip).row(0).word(word).exactly();
        let expect = dump.mask().iter().fold(expect, |it, number| it.with(number, value(number)));
        expect.check("REGS_INTR", &dump).map(drop)
    }

    /// Looks at every word of the record but times, counts and the task's own stack.
    pub fn check_no_address(&self, taken: &Taken) -> Result {
        // Where an address alone does not tell whose it is, the sample's mode does.
        ensure!(
            taken.in_user_mode() || !self.kernel.may_own(taken.ip()),
            "kernel addresses in the sample",
            "{}: IP is the kernel address {:#x}",
            self.rows.abi.name,
            taken.ip()
        );
        let stack = taken.stack_user.unwrap_or_default().bytes.as_ptr_range();
        let counts = || taken.read.iter().flat_map(|read| read.iter()).chain(taken.time);
        for (index, bytes) in taken.body.as_chunks().0.iter().enumerate() {
            let word = Endian::NATIVE.u64(*bytes);
            ensure!(
                !self.kernel.owns(word)
                    || stack.contains(&bytes.as_ptr())
                    || counts().any(|count| count == word),
                "kernel addresses in the sample",
                "{}: word {index} of a sample is the kernel address {word:#x} (IP {:#x}, misc {:#x})",
                self.rows.abi.name,
                taken.ip(),
                taken.misc
            );
        }
        Ok(())
    }
}
