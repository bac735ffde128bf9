//! When each thread ran and when it waited, from a recording's context switches.
//!
//! A thread's life is cut into [`Span`]s that leave no gap. A wait keeps the stack of the sample
//! that was taken as it began.

use std::collections::VecDeque;
use std::mem;

use foldhash::HashMap;
use perf_regs_perf_data::{Switch, Task};

/// An NMI can still sample a thread for this many nanoseconds after the record of its leaving. A
/// later sample shows that the record of its return was lost.
const LEAVING: u64 = 100_000;

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Blocked,
    Preempted,
    /// One of the last two. No record says which.
    Off,
    /// The part of its running time that came after its last sample.
    Unsampled,
}

impl State {
    pub const WAITS: [Self; 3] = [Self::Blocked, Self::Preempted, Self::Off];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "on CPU",
            Self::Blocked => "blocked",
            Self::Preempted => "preempted",
            Self::Off => "off CPU",
            Self::Unsampled => "unsampled",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Span {
    pub task: Task,
    pub cpu: Option<u32>,
    pub state: State,
    pub start: u64,
    pub end: u64,
}

/// The time of all threads, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Split {
    pub on_cpu_ns: u64,
    pub blocked_ns: u64,
    pub preempted_ns: u64,
    /// Blocked or preempted.
    pub other_off_cpu_ns: u64,
}

impl Split {
    pub fn add(&mut self, state: State, time: u64) {
        let sum = match state {
            State::Running => &mut self.on_cpu_ns,
            State::Blocked => &mut self.blocked_ns,
            State::Preempted => &mut self.preempted_ns,
            State::Off => &mut self.other_off_cpu_ns,
            State::Unsampled => return,
        };
        *sum = sum.saturating_add(time);
    }
}

struct Life<S> {
    /// It has no end yet.
    span: Span,
    stack: Option<S>,
    /// Its running time since its last sample.
    unsampled: u64,
}

/// `S` is a stack.
pub struct Schedule<S> {
    lives: HashMap<u32, Life<S>>,
    ended: VecDeque<(Span, Option<S>)>,
    /// The first timestamp, and the latest.
    times: Option<(u64, u64)>,
}

impl<S> Default for Schedule<S> {
    fn default() -> Self {
        Self { lives: HashMap::default(), ended: VecDeque::new(), times: None }
    }
}

impl<S> Schedule<S> {
    /// Gives the time of the calls that follow. The records that a recorder makes up have 0.
    pub fn set_time(&mut self, now: u64) {
        if now != 0 {
            let (_, last) = self.times.get_or_insert((now, now));
            *last = now.max(*last);
        }
    }

    /// The next span that has ended.
    #[inline]
    pub fn pop(&mut self) -> Option<(Span, Option<S>)> {
        self.ended.pop_front()
    }

    /// The stacks that it holds.
    pub fn stacks(&mut self) -> impl Iterator<Item = &mut S> {
        let open = self.lives.values_mut().map(|life| &mut life.stack);
        open.chain(self.ended.iter_mut().map(|(_, stack)| stack)).flatten()
    }

    /// A new thread waits for its first CPU.
    pub fn fork(&mut self, task: Task) {
        self.exit(task);
        if let Some((_, now)) = self.times {
            let span = Span { task, cpu: None, state: State::Preempted, start: now, end: now };
            self.lives.insert(task.tid, Life { span, stack: None, unsampled: 0 });
        }
    }

    pub fn switch(&mut self, task: Task, cpu: Option<u32>, switch: Switch) {
        let state = match switch {
            Switch::In => State::Running,
            Switch::Blocked => State::Blocked,
            Switch::Preempted => State::Preempted,
        };
        let before = if switch == Switch::In { State::Off } else { State::Running };
        let span = &mut self.life(task, before).span;
        match (span.state, state) {
            // The sample of a switch comes just before its record.
            (State::Off, State::Blocked | State::Preempted) => return span.state = state,
            // The record of its leaving was lost.
            (State::Running, State::Running) => span.state = State::Off,
            _ => {}
        }
        self.begin(task, cpu, state, None);
    }

    /// The thread was sampled as it left its CPU.
    pub fn leave(&mut self, task: Task, cpu: Option<u32>, stack: Option<S>) {
        self.begin(task, cpu, State::Off, stack);
    }

    /// The thread was sampled as it ran. Gives its running time since its last such sample.
    pub fn run(&mut self, task: Task, cpu: Option<u32>) -> u64 {
        let (now, span) = (self.now(), self.life(task, State::Running).span);
        if span.state == State::Running || now - span.start > LEAVING {
            self.begin(task, cpu, State::Running, None);
        }
        mem::take(&mut self.life(task, State::Running).unsampled)
    }

    pub fn exit(&mut self, task: Task) {
        if let Some(span) = self.lives.get(&task.tid).map(|life| life.span) {
            self.begin(span.task, span.cpu, State::Unsampled, None);
        }
        if let Some(Life { span, unsampled: time @ 1.., .. }) = self.lives.remove(&task.tid) {
            self.ended.push_back((Span { start: span.end - time, ..span }, None));
        }
    }

    /// Ends every span, since the recording has ended.
    pub fn finish(&mut self) {
        let mut tasks: Vec<Task> = self.lives.values().map(|life| life.span.task).collect();
        tasks.sort_unstable_by_key(|task| task.tid);
        tasks.into_iter().for_each(|task| self.exit(task));
    }

    fn now(&self) -> u64 {
        self.times.map_or(0, |(_, now)| now)
    }

    /// A thread that is met for the first time has been in `state` since the recording began.
    fn life(&mut self, task: Task, state: State) -> &mut Life<S> {
        let start = self.times.map_or(0, |(first, _)| first);
        let span = Span { task, cpu: None, state, start, end: start };
        self.lives.entry(task.tid).or_insert(Life { span, stack: None, unsampled: 0 })
    }

    fn begin(&mut self, task: Task, cpu: Option<u32>, state: State, stack: Option<S>) {
        let (now, life) = (self.now(), self.life(task, State::Running));
        let old = mem::replace(&mut life.span, Span { task, cpu, state, start: now, end: now });
        let stack = mem::replace(&mut life.stack, stack);
        if old.state == State::Running {
            life.unsampled += now - old.start;
        }
        if now > old.start {
            self.ended.push_back((Span { end: now, cpu: old.cpu.or(cpu), ..old }, stack));
        }
    }
}
