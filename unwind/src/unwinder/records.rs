//! Follows a recording's records, until one gives a trace.

use std::mem;

use perf_regs_perf_data::{Change, Event, Record, Recording, Share, Task};
use perf_regs_uapi::Arch;

use super::{Current, Stack, Unwinder};
use crate::locations::Lookup;
use crate::operand::Value;
use crate::process::{Backing, Thread};
use crate::profile::Needs;
use crate::rule::Step;
use crate::schedule::{Span, Split, State};
use crate::summary::Circumstances;
use crate::trace::Stamp;
use crate::walk::{Chain, Link, Walk};
use crate::weight::Amount;
use crate::{Error, Measure, Method, Stop};

impl Unwinder {
    /// Moves on to the next trace, and counts it.
    pub(super) fn advance(
        &mut self,
        waited: &mut dyn FnMut(&Span),
    ) -> Result<Option<Share>, Error> {
        loop {
            if let Some(share) = self.current.shares.pop() {
                self.count(Amount { samples: 1, period: share.period.unwrap_or(1) });
                return Ok(Some(share));
            } else if let Some((span, stack)) = self.schedule.pop() {
                self.follow_span(&span, stack, waited)?;
            } else if self.is_at_end {
                return self.conclude().map(|()| None);
            } else {
                self.is_at_end = !self.reader.advance()?;
                self.summary.losses = self.reader.losses;
                if self.is_at_end { self.schedule.finish() } else { self.follow_record()? }
            }
        }
    }

    fn follow_record(&mut self) -> Result<(), Error> {
        if self.reader.is_at_sample() {
            self.schedule.set_time(self.reader.recording.now);
            return self.follow_sample();
        }
        let record = self.reader.current();
        // simpleperf dates JIT code by when it was made, which may be long before the recording.
        if !matches!(record, Record::Change(Change::Mmap(_))) {
            self.schedule.set_time(self.reader.recording.now);
        }
        match record {
            Record::Change(change) => {
                match change {
                    _ if self.is_checked && self.summary.split.is_none() => {}
                    Change::Fork { task, is_old: false, .. } => self.schedule.fork(task),
                    Change::Exit(task) => self.schedule.exit(task),
                    _ => {}
                }
                self.tasks.apply(change, &mut self.locations.modules);
            }
            Record::Switch { task, cpu, switch } => {
                self.check()?;
                if is_scheduled(task, self.tasks.thread(task)) {
                    self.schedule.switch(task, cpu, switch);
                }
            }
            Record::Sample { .. } | Record::Damaged => self.reader.losses.skipped += 1,
        }
        Ok(())
    }

    /// If the current sample is wanted, unwinds it.
    fn follow_sample(&mut self) -> Result<(), Error> {
        self.check()?;
        let Record::Sample { event: index, mode, sample } = self.reader.current() else {
            self.reader.losses.skipped += 1;
            return Ok(());
        };
        let (recording, measure) = (&self.reader.recording, self.options.measure);
        let (metadata, event) = (&recording.metadata, &recording.metadata.events.all[index]);
        let [pid, tid] = [sample.pid, sample.tid].map(|id| id.unwrap_or(u32::MAX));
        let (task, thread) = (Task { pid, tid }, self.tasks.thread(Task { pid, tid }));
        let Current { comm, stamp, stack, is_span, value, shares } = &mut self.current;
        *stamp = Stamp { pid: sample.pid, tid: sample.tid, cpu: sample.cpu, time: sample.time };

        let (mut leaves, mut ran) = (false, None);
        if self.summary.split.is_some() && is_scheduled(task, thread) {
            leaves = event.samples_switches();
            if self.selection.stands_for_running(index, &metadata.events.all) {
                ran = Some(self.schedule.run(task, sample.cpu));
            }
        }
        let is_held = leaves
            && measure != Measure::Events
            && self.options.filter.passes_at_any_time(*stamp, &thread.name);
        if !is_held {
            if leaves {
                self.schedule.leave(task, sample.cpu, None);
            }
            let own = [Share { event: index, period: sample.period.or(event.period) }];
            let all = self.reader.shares().unwrap_or(&own).iter().rev();
            match measure {
                Measure::Events => shares.extend(all.filter(|it| self.selection.wants(it.event))),
                Measure::Wall => {
                    shares.extend(ran.map(|time| Share { event: index, period: Some(time) }))
                }
                Measure::OffCpu => {}
            }
            if shares.is_empty() {
                return Ok(());
            }
            let passes = self.options.filter.passes(*stamp, &thread.name, metadata.sample_times);
            if !matches!(passes, Ok(true)) {
                shares.clear();
                self.rejected.iter_mut().for_each(|rejected| rejected.add(*stamp, &thread.name));
                return passes.map(drop);
            }
            self.rejected = None;
            let choice = self.selection.choice();
            self.selection.admit(shares);
            if shares.is_empty() {
                return Ok(());
            } else if self.selection.choice() != choice {
                self.summary.restart();
            }
        }

        let (locations, chain, space) =
            (&mut self.locations, &mut stack.chain, &mut thread.space());
        locations.trim(self.schedule.stacks().flat_map(|held| &mut held.chain.links), recording);
        (*comm, *is_span) = (locations.names.text(&thread.name), false);
        locations.set_process(sample.pid);
        let mut walk = Walk {
            recording,
            machine: self.machine,
            locator: &mut Lookup { locations, recording },
            shortcuts: &mut self.shortcuts,
            space,
        };
        walk.sample(&sample, self.reader.deferred_chain(), mode, event, chain);
        *value = self.needs.operand.as_ref().zip(chain.abi).and_then(|(operand, abi)| {
            let number = operand.read(&sample, abi, recording)?;
            let address = number.cast_unsigned() & abi.address_mask();
            Some(Value { number, symbol: locations.object_at(space, address, abi, recording) })
        });
        locations.modules.warnings.drain(..).for_each(|warning| self.summary.warn(warning));
        if let (Some(stop), Some(last)) = (chain.stop, chain.links.last()) {
            let backing = locations.modules.get(locations.get(last.location).module).backing;
            let (sample, recorded) = (&sample, &chain.recorded);
            let sample = Circumstances { metadata, event, sample, mode, recorded, backing };
            let is_kernel_only = stop == Stop::NoRegisters && sample.is_kernel_only();
            stack.remedy = (!is_kernel_only).then(|| sample.remedy(stop));
        }
        if is_held {
            self.schedule.leave(task, sample.cpu, Some(mem::take(stack)));
        }
        Ok(())
    }

    /// Counts a stretch of a thread's time, and makes it a trace if it is wanted as one.
    fn follow_span(
        &mut self,
        span: &Span,
        stack: Option<Stack>,
        waited: &mut dyn FnMut(&Span),
    ) -> Result<(), Error> {
        let Span { task, cpu, state, start, end } = *span;
        let stamp = Stamp { pid: Some(task.pid), tid: Some(task.tid), cpu, time: Some(start) };
        let (name, whole) =
            (&self.tasks.thread(task).name, self.reader.recording.metadata.sample_times);
        let Some(split) = &mut self.summary.split else { return Ok(()) };
        let time = self.options.filter.share_of(start..end, stamp, name, whole)?;
        split.add(state, time);
        let is_wait = State::WAITS.contains(&state);
        if is_wait && time > 0 {
            waited(span);
        }
        match self.options.measure {
            Measure::OffCpu | Measure::Wall if is_wait => {}
            Measure::Wall if state == State::Unsampled => {}
            _ => return Ok(()),
        }
        if time == 0 {
            self.rejected.iter_mut().for_each(|rejected| rejected.add(stamp, name));
            return Ok(());
        }
        let mut stack = stack.unwrap_or_else(|| Stack {
            chain: Chain { stop: Some(Stop::NotSampled), ..Chain::default() },
            remedy: Some(Stop::NotSampled.remedy()),
        });
        stack.chain.links.insert(0, Link { address: 0, location: self.locations.state(state) });
        let (comm, shares) =
            (self.locations.names.text(name), vec![Share { event: 0, period: Some(time) }]);
        (self.current, self.rejected) =
            (Current { comm, stamp, stack, is_span: true, value: None, shares }, None);
        Ok(())
    }

    fn count(&mut self, amount: Amount) {
        let Stack { chain, remedy } = &self.current.stack;
        let mut locations = chain.links.iter().rev().map(|link| self.locations.get(link.location));
        match (chain.stop.zip(locations.next()), remedy) {
            (Some((stop, last)), Some(remedy)) => {
                let module = &self.locations.modules.get(last.module).name;
                self.summary.count_stop(stop, remedy, module, amount);
            }
            (Some(_), None) => self.summary.count_kernel_only(),
            (None, _) => self.summary.count_whole(amount),
        }
        let Some(method) = chain.method else { return };
        self.summary.count_method(method);
        if method != Method::StackDump {
            for location in locations
                .filter(|location| matches!(location.step, Step::Stop(Stop::BinaryNotFound)))
            {
                let module = self.locations.modules.get(location.module);
                if module.backing == Backing::File && location.symbol_offset.is_none() {
                    self.summary.miss(&module.name);
                }
            }
        }
    }

    /// Looks at the events. A pipe has not listed them before its first sample comes.
    #[inline]
    fn check(&mut self) -> Result<(), Error> {
        let events = &self.reader.recording.metadata.events.all;
        if !self.is_checked {
            (self.machine, self.is_checked) = (check(&self.reader.recording, &self.needs)?, true);
            if has_schedule(events) {
                self.summary.split = Some(Split::default());
            } else if self.options.measure != Measure::Events {
                return Err(Error::NoSwitches);
            }
        }
        self.selection.update(events)
    }

    /// What is said after the last record.
    fn conclude(&mut self) -> Result<(), Error> {
        self.check()?;
        self.locations.finish_names(&self.reader.recording);
        self.locations.modules.warnings.drain(..).for_each(|warning| self.summary.warn(warning));
        self.selection.note().into_iter().for_each(|note| self.summary.note(note));
        if self.summary.split.is_some() && self.options.measure == Measure::Events {
            self.summary.note(
                "--off-cpu shows where threads waited, and --wall adds where they ran".into(),
            );
        }
        let modules =
            self.locations.stripped.iter().map(|&id| &self.locations.modules.get(id).name[..]);
        self.summary.note_stripped(modules.collect());
        self.rejected.as_ref().and_then(|it| it.error(&self.options.filter)).map_or(Ok(()), Err)
    }
}

/// Whether a thread's time is followed. Idle's is not, nor what a thread does after its exit
/// record.
fn is_scheduled(task: Task, thread: &Thread) -> bool {
    ![0, u32::MAX].contains(&task.tid) && !thread.has_exited
}

/// Whether the recording tells when threads ran. Without switch records, a wait lasts from the
/// sample of a switch to the next sample of a counter, as in old recordings of simpleperf.
fn has_schedule(events: &[Event]) -> bool {
    let has = |test: fn(&Event) -> bool| events.iter().any(test);
    has(|event| event.records_switches)
        || has(|event| event.samples_switches() && event.period == Some(1))
            && has(Event::measures_running)
}

/// Refuses a recording that can give no stacks, and gives its architecture.
fn check(recording: &Recording, needs: &Needs) -> Result<Option<&'static Arch>, Error> {
    let events = &recording.metadata.events.all;
    if events.is_empty() {
        return Err(Error::Damaged("list of events"));
    }
    if needs.stacks && !events.iter().any(Event::has_stacks) {
        if !events.iter().any(Event::has_user_registers) {
            return Err(Error::NoStacks);
        } else if !needs.registers {
            return Err(Error::OnlyRegisters);
        }
    }
    let has_predicates = |it: &Event| it.vectors.is_some_and(|it| !it.predicates.mask.is_empty());
    if needs.detail.instructions && !events.iter().any(has_predicates) {
        let advice = "`perf-regs record --vector-regs p`, on arm64 with SVE";
        return Err(Error::NoValues { operand: "p0-p15".into(), advice });
    }
    let arch = |name: &String| {
        // `uname -m` has many spellings for 32-bit Arm.
        let family = if name.starts_with("armv") { "arm" } else { name };
        Arch::from_name(family).ok_or_else(|| Error::Architecture(name.clone()))
    };
    recording.metadata.machine.as_ref().map(arch).transpose()
}
