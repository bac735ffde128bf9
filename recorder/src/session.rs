//! A recording, from its start to the host's last request.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;

use linux_raw_sys::general::{
    CLOCK_MONOTONIC, SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGTERM, SIGXFSZ,
};
use perf_regs_stream::{End, File as Sent, Machine, Message, Request, Tracepoint};

use crate::collector::Collector;
use crate::events::{Events, Subject};
use crate::failure::{Failure, Result};
use crate::link::Link;
use crate::options::Options;
use crate::probes::Probes;
use crate::program::{self, Program};
use crate::sys::{self, Control, File, Poll, Signals};
use crate::{kernel, tasks, text};

/// The longest that a record stays in a ring, in milliseconds.
const TICK: u64 = 250;
/// The milliseconds between SIGTERM and SIGKILL.
const GRACE: u64 = 5000;
const STOP_SIGNALS: [u32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// Gives the exit status.
pub fn record(options: &Options, variables: &[&CStr], link: &mut Link) -> Result<u8> {
    sys::set_own_name(c"perf-regs-rec");
    if let Some(to) = options.to {
        link.connect(to, options.from);
    }
    let (blocked, signals) = catch_signals(options)?;
    let mut pids = tasks::processes_of(&options.pids)?;
    let program = options.program.first().map(|_| Program::fork(options, variables, blocked));
    let mut program =
        program.transpose().map_err(|error| failure!("cannot make a process: {error}"))?;
    // A probe needs the program's libraries, so the program is first run until it has loaded them.
    let mut loading = program.as_mut().filter(|_| options.finds_probes_in_program());
    if let Some(program) = &mut loading {
        program.start(options.program[0])?;
        pids.push(program.pid);
    }
    let (probes, specs) = Probes::set(options, &pids, loading.as_deref_mut())?;
    let is_loaded = loading.is_some();
    let subject = match &program {
        _ if options.all_tasks => Subject::Everyone,
        Some(program) if pids.is_empty() => Subject::Program(program.pid),
        _ => Subject::Processes(&pids),
    };
    let mut notes = Vec::new();
    if !options.whole_stacks && !options.is_sieved() {
        notes.push("with --at, samples keep all of their registers and stacks".into());
    }
    let mut events = Events::open(options, subject, specs, &mut notes)?;
    let began = now();
    if options.to.is_none() {
        link.create(options.file.unwrap_or(b"perf.data"))?;
    }
    introduce(&events, options.is_sieved(), link);

    let mut collector = Collector::new(&mut events, options.is_sieved(), link);
    let running = if options.all_tasks { text::numbered("/proc") } else { pids };
    running.into_iter().for_each(|pid| collector.describe(pid));
    if let Some(program) = &mut program {
        if is_loaded {
            program.release()
        } else {
            program.start(options.program[0])?
        }
        program.ask_for_input(collector.link);
    }
    collector.link.send(&Message::Started);
    let began = if program.is_some() { now() } else { began };

    let mut session = Session { options, events, collector, program, signals, is_stopped: false };
    let end = session.follow(options.milliseconds.map(|duration| began + duration));
    session.events.control(Control::Disable);
    let cause = *end.as_ref().unwrap_or(&End::Request);
    session.collector.link.send(&Message::Stopping { cause });
    let status = session.end_program(cause);
    end?;
    notes.iter().for_each(|note| session.collector.link.note(note));
    let status = session.finish(status);
    // The kernel keeps a probe that has an open event.
    drop(probes);
    status
}

/// In milliseconds.
fn now() -> u64 {
    sys::time(CLOCK_MONOTONIC) / 1_000_000
}

/// Gives the signals that were blocked before, and the file from which ours are read.
fn catch_signals(options: &Options) -> Result<(Signals, File)> {
    let mut caught = Signals::default();
    // With these two blocked, a write fails and says why.
    [SIGPIPE, SIGXFSZ, SIGCHLD]
        .into_iter()
        .chain(STOP_SIGNALS)
        .for_each(|signal| caught.add(signal));
    // An ignored SIGCHLD would lose the program's status. The host shields its links from Ctrl-C,
    // but does not mean the program to ignore that.
    sys::reset_signal(SIGCHLD);
    if options.to.is_some() {
        STOP_SIGNALS.into_iter().for_each(sys::reset_signal);
    }
    // Under nohup, a hang-up ends nothing.
    if sys::is_ignored(SIGHUP) {
        caught.remove(SIGHUP);
    }
    caught
        .catch()
        .map_err(|error| failure!("cannot wait for signals: {error}. It takes CONFIG_SIGNALFD=y"))
}

/// Describes the machine and the events.
fn introduce(events: &Events, is_sieved: bool, link: &mut Link) {
    let [name, release, cpu] = &sys::uname();
    let machine = Machine {
        is_big_endian: cfg!(target_endian = "big"),
        registers: sys::ABI.registers.name.as_bytes(),
        cpu,
        name,
        release,
        cpus: events.rings.owners().last().map_or(1, |(number, _)| number + 1),
        page_size: sys::page_size() as u32,
        long_size: size_of::<usize>() as u8,
        is_sieved,
    };
    link.send(&Message::Machine { machine });
    for (index, event) in (0..).zip(&events.all) {
        let files = event.spec.tracepoint.as_ref().map(|it| {
            let read = |file: &str| {
                sys::read_file(format!("{}/{file}", it.events).as_bytes()).unwrap_or_default()
            };
            (
                it.system.as_bytes(),
                read(&format!("{}/{}/format", it.system, it.name)),
                read("header_page"),
            )
        });
        let tracepoint = files.as_ref().map(|(system, format, header_page)| Tracepoint {
            system,
            format,
            header_page,
        });
        link.send_and_wait(&Message::Event {
            name: event.spec.name.as_bytes(),
            attr: event.attr.as_bytes(),
            tracepoint,
        });
        for some in events.ids.chunks(1024) {
            let ids: Vec<u64> = some.iter().filter(|id| id.1 == index).map(|id| id.0).collect();
            link.send_and_wait(&Message::Ids { ids: bytemuck::cast_slice(&ids) });
        }
    }
    kernel::send_file("/sys/kernel/notes", Sent::Notes, link);
    kernel::send_file("/proc/modules", Sent::Modules, link);
}

struct Session<'a> {
    options: &'a Options<'a>,
    events: Events,
    collector: Collector<'a>,
    program: Option<Program>,
    signals: File,
    /// The host or a signal has asked for the end.
    is_stopped: bool,
}

impl Session<'_> {
    /// Records until there is a reason to stop.
    fn follow(&mut self, deadline: Option<u64>) -> Result<End> {
        loop {
            self.collector.link.push();
            let left = deadline.map_or(TICK, |deadline| deadline.saturating_sub(now()));
            self.wait(left.min(TICK));
            let has_ended = match &self.program {
                // A daemon's first process ends at once.
                Some(program) if deadline.is_some() => !program.has_processes,
                Some(program) => program.status.is_some(),
                None => !self.options.all_tasks && self.events.have_no_tasks(),
            };
            match () {
                () if self.is_stopped || self.collector.link.error.is_some() => {
                    return Ok(End::Request);
                }
                () if has_ended => return Ok(End::Exit),
                () if deadline.is_some_and(|deadline| now() >= deadline) => {
                    return Ok(End::Duration);
                }
                () => self.round()?,
            };
        }
    }

    /// Gives whether the rings were emptied.
    fn round(&mut self) -> Result<bool> {
        let is_whole = self.events.rings.round(&mut self.collector)?;
        self.collector.end_round(is_whole);
        Ok(is_whole)
    }

    /// Waits for anything to do, and does all of it but to read the rings.
    fn wait(&mut self, milliseconds: u64) {
        let link = &mut *self.collector.link;
        let mut all =
            alloc::vec![Poll::readable(Some(*self.signals)), link.readable(), link.writable()];
        all.extend(self.program.iter().flat_map(|program| program.pipes(link)));
        all.extend(self.events.rings.owners().map(|(_, owner)| Poll::readable(Some(owner))));
        sys::poll(&mut all, milliseconds as u32);

        let mut info = [0u32; 32];
        while all[0].is_ready() && self.signals.read(bytemuck::cast_slice_mut(&mut info)).is_ok() {
            self.is_stopped |= STOP_SIGNALS.contains(&info[0]);
            self.program.iter_mut().for_each(Program::reap);
        }
        if let (Some(program), Some(pipes)) = (&mut self.program, all[3..].first_chunk()) {
            program.relay(pipes, link);
        }
        if all[1].is_ready() {
            link.receive();
        }
        while let Some(contents) = link.next_request() {
            match (Request::parse(&contents), &mut self.program) {
                (Ok((Request::Input { bytes }, _)), Some(program)) => program.feed(bytes),
                _ => self.is_stopped = true,
            }
        }
    }

    /// Stops the program, unless it has ended by itself. Gives the recording's exit status.
    fn end_program(&mut self, cause: End) -> u8 {
        let deadline = now() + GRACE;
        let mut signal = Some(SIGTERM);
        while let Some(program) =
            self.program.as_ref().filter(|it| it.has_processes && cause != End::Exit)
        {
            // One that is stuck in the kernel, or that is another user's, outlasts even SIGKILL.
            match now().checked_sub(deadline) {
                Some(GRACE..) => break,
                Some(_) => signal = Some(SIGKILL),
                None => {}
            }
            signal.take().into_iter().for_each(|signal| program.signal_all(signal));
            self.collector.link.push();
            self.wait(TICK);
        }
        let (Some(program), link) = (&mut self.program, &mut *self.collector.link) else {
            return 0;
        };
        program.relay_rest(link);
        if let Some(signal) = program.signal.filter(|_| cause == End::Exit) {
            link.note(&format!("the program died of {}", program::signal_name(signal.into())));
        }
        if program.has_processes && cause == End::Exit {
            link.note("the program left processes running, which are no longer recorded: add --duration to follow them");
        }
        program.status.filter(|_| cause != End::Duration).unwrap_or(0)
    }

    /// Sends the last samples and what they refer to, and answers the host.
    fn finish(mut self, status: u8) -> Result<u8> {
        // Nothing more comes, so there is no need to give any up.
        self.collector.is_patient = true;
        self.round()?;
        let Self { options, events, collector: Collector { link, binaries, sampled, .. }, .. } =
            self;
        drop(events);
        if link.error.is_none() {
            kernel::send_symbols(Some(&sampled).filter(|_| !options.whole_stacks), link);
            binaries.send_hashes(link);
        }
        link.send(&Message::Finished { status });
        link.flush();
        'requests: while link.is_listening() {
            if sys::poll(&mut [link.readable()], 60_000) {
                link.receive();
            }
            while let Some(contents) = link.next_request() {
                match Request::parse(&contents) {
                    Ok((Request::Fetch { binary }, _)) => binaries.send(binary, link),
                    Ok((Request::Quit, _)) => break 'requests,
                    _ => {}
                }
            }
        }
        link.send(&Message::Done);
        link.flush();
        match link.error {
            Some(error) => {
                let failure = failure!(
                    "cannot write all of the recording: {error}. What was written can be read"
                );
                Err(Failure { status: 1, ..failure })
            }
            None => Ok(status),
        }
    }
}
