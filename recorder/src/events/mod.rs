//! The open events, and their rings.

mod fit;
mod refusal;
mod rings;
mod vectors;

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use linux_raw_sys::errno;
use perf_regs_events::flag;

pub use self::fit::Event;
pub use self::rings::{Rings, Visit};
use crate::failure::Result;
use crate::options::Options;
use crate::spelling::Spec;
use crate::sys::{self, Control, Errno, Fd, File, Poll};
use crate::text;

/// How often to start again while a process makes new threads as we attach to it.
const TRIES: usize = 4;

/// Whom the events watch.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A child of ours, from its `exec` on.
    Program(u32),
    Processes(&'a [u32]),
    Everyone,
}

impl Subject<'_> {
    /// The tasks to open events for. -1 is every task.
    fn tasks(self) -> Vec<i32> {
        let threads = |pid: &u32| text::numbered(&format!("/proc/{pid}/task"));
        match self {
            Self::Program(pid) => [pid as i32].into(),
            Self::Processes(pids) => pids.iter().flat_map(threads).map(|tid| tid as i32).collect(),
            Self::Everyone => [-1].into(),
        }
    }
}

pub struct Events {
    pub all: Vec<Event>,
    /// Each id, and its event's place in `all`. Ids rise in the order of opening.
    pub ids: Vec<(u64, u32)>,
    pub rings: Rings,
    /// One for each event, task and CPU.
    files: Vec<File>,
}

impl Events {
    /// Opens the `probes` and the events of `options`. They count from now on, or from a program's
    /// `exec`.
    pub fn open(
        options: &Options,
        subject: Subject,
        probes: Vec<Spec>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        sys::allow_many_files();
        let online =
            text::read("/sys/devices/system/cpu/online").ok().and_then(|it| text::ranges(&it));
        let online =
            online.ok_or_else(|| failure!("cannot list the CPUs: `mount -t sysfs sysfs /sys`"))?;
        let cpus: Vec<u32> = online.into_iter().flatten().collect();
        let all = fit::events(options, subject, &cpus, probes, notes)?;
        let has_bursts =
            all.iter().any(|event| !event.attr.has(flag::FREQ) && !fit::is_clock(&event.attr));
        let kib = options.ring_kib.unwrap_or_else(|| rings::default_kib(cpus.len(), has_bursts));
        let rings = Rings::new(&cpus, kib, notes)?;
        let mut events = Self { all, ids: Vec::new(), rings, files: Vec::new() };

        // A new thread inherits its events only if its parent has them already. Nothing tells
        // whether it did, and events of its own would then sample it twice.
        let mut tasks = subject.tasks();
        for tries_left in (0..TRIES).rev() {
            events.attach(&tasks, subject)?;
            let before = core::mem::replace(&mut tasks, subject.tasks());
            if tries_left == 0 || tasks.iter().all(|task| before.contains(task)) {
                break;
            }
        }
        if !matches!(subject, Subject::Program(_)) {
            events.control(Control::Enable);
        }
        Ok(events)
    }

    fn attach(&mut self, tasks: &[i32], subject: Subject) -> Result {
        self.files.clear();
        self.ids.clear();
        for &task in tasks {
            for (cpu, ring) in self.rings.owners().collect::<Vec<_>>() {
                match self.attach_one(task, cpu, ring) {
                    // A thread may end at any time.
                    Ok(()) | Err((_, Errno(errno::ESRCH))) => {}
                    Err((index, _))
                        if self.all[index].spec.is_weak && self.all[index].spec.is_member =>
                    {
                        self.all[index].leave_group(subject);
                        return self.attach(tasks, subject);
                    }
                    Err((index, error)) => {
                        return Err(refusal::of_event(&self.all[index].spec, subject, error));
                    }
                }
            }
        }
        Ok(())
    }

    /// Opens every event for one task on one CPU. An error comes with its event's place.
    fn attach_one(
        &mut self,
        task: i32,
        cpu: u32,
        ring: Fd,
    ) -> core::result::Result<(), (usize, Errno)> {
        let (mut leader, mut is_first) = (None, true);
        for (index, event) in self.all.iter().enumerate().filter(|(_, event)| event.runs_on(cpu)) {
            // One event on each CPU reports the mappings and the tasks.
            let attr =
                if core::mem::take(&mut is_first) { fit::tracking(event.attr) } else { event.attr };
            let open = || {
                let file =
                    sys::open_event(&attr, task, cpu, leader.filter(|_| event.spec.is_member))?;
                sys::control(*file, Control::SetOutput(ring))?;
                if event.has_live_stacks {
                    sys::control(*file, Control::LiveStack)?;
                }
                Ok((sys::event_id(*file)?, file))
            };
            let (id, file) = open().map_err(|error| (index, error))?;
            leader = if attr.has(flag::DISABLED) { Some(*file) } else { leader };
            self.ids.push((id, index as u32));
            self.files.push(file);
        }
        Ok(())
    }

    pub fn control(&self, control: Control) {
        self.files.iter().for_each(|file| _ = sys::control(**file, control));
    }

    /// Whether every watched task has ended, and all that it started.
    pub fn have_no_tasks(&mut self) -> bool {
        while self.files.last().is_some_and(|file| sys::poll(&mut [Poll::hung_up(**file)], 0)) {
            self.files.pop();
        }
        self.files.is_empty()
    }
}
