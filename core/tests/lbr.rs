// SPDX-License-Identifier: GPL-2.0-only

//! Tasks on two simulated CPUs, against a plain stack for each task.

use perf_regs_core::lbr::{
    Care, Cpu, Demand, Entry, Event, Hardware, Ring, Scope, Stack, Task, Turn, branch,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const CPUS: usize = 2;

/// A ring in call-stack mode.
struct Slots {
    slots: Vec<Entry>,
    top: usize,
    top_writable: bool,
    writes: usize,
}

impl Slots {
    fn new(depth: usize, top_writable: bool) -> Self {
        Self { slots: vec![Entry::default(); depth], top: 0, top_writable, writes: 0 }
    }

    fn push(&mut self, entry: Entry) {
        self.top = (self.top + 1) % self.slots.len();
        self.slots[self.top] = entry;
    }

    fn pop(&mut self) {
        self.slots[self.top] = Entry::default();
        self.top = (self.top + self.slots.len() - 1) % self.slots.len();
    }

    fn wipe(&mut self) {
        self.slots.fill(Entry::default());
        self.top = 0;
    }

    /// Every slot, oldest first.
    fn contents(&self) -> Vec<Entry> {
        let (newer, older) = self.slots.split_at(self.top + 1);
        [older, newer].concat()
    }

    fn is_empty(&self) -> bool {
        self.slots.iter().all(|entry| entry.from == 0)
    }
}

impl Ring for Slots {
    fn depth(&self) -> usize {
        self.slots.len()
    }

    fn top(&mut self) -> usize {
        self.top
    }

    fn set_top(&mut self, slot: usize) -> bool {
        if self.top_writable {
            self.top = slot;
        }
        self.top_writable
    }

    fn read(&mut self, slot: usize) -> Option<Entry> {
        Some(self.slots[slot]).filter(|entry| entry.from != 0)
    }

    fn write(&mut self, slot: usize, entry: &Entry) {
        self.writes += 1;
        self.slots[slot] = *entry;
    }
}

impl Hardware for Slots {
    fn save(&mut self, stack: &mut Stack) {
        stack.save(self);
    }

    fn restore(&mut self, stack: &Stack) {
        stack.restore(self);
    }

    fn flush(&mut self) {
        (0..self.depth()).for_each(|slot| self.write(slot, &Entry::default()));
    }

    fn wiped(&mut self, stack: &Stack) -> bool {
        self.read(stack.top).is_none()
    }
}

#[derive(Default)]
struct Process {
    /// The calls that its samples must have, oldest first.
    callers: Vec<Entry>,
    disabled: bool,
    kept: Task,
    turn: Turn,
}

struct Core {
    state: Cpu,
    ring: Slots,
    running: Option<Process>,
}

/// What the perf core and the scheduler do, each as the pauses that the kernel would make.
struct Machine {
    cores: [Core; CPUS],
    waiting: Vec<Process>,
    calls: u64,
}

#[derive(Clone, Copy, Debug)]
enum Op {
    Call,
    Return,
    /// To this waiting task. With `swap` the events stay on, as they do between relatives.
    Switch {
        to: usize,
        swap: bool,
    },
    Idle {
        wipe: bool,
    },
    Fork,
    NewThread,
    Exec,
    Exit,
    Toggle,
    ToggleWaiting(usize),
    Reschedule,
}

fn callers_on(cpu: usize) -> Demand {
    Demand { cpu: cpu as u32, filter: 1, care: Care::Inherit }
}

impl Core {
    fn demand(&self, cpu: usize) -> Option<Demand> {
        self.running.as_ref().filter(|task| !task.disabled).map(|_| callers_on(cpu))
    }

    fn resume(&mut self, cpu: usize) {
        let on = self.demand(cpu);
        self.state.resume(&mut self.ring, on);
    }

    fn leave(&mut self, cpu: usize, events_stay: bool) -> Option<Process> {
        let (on, mut task) = (self.demand(cpu), self.running.take()?);
        task.turn.0 += 1;
        if let Some(on) = on {
            self.state.switch_out(&mut self.ring, on, &mut task.kept, task.turn);
        }
        self.state.resume(&mut self.ring, on.filter(|_| events_stay));
        Some(task)
    }

    fn enter(&mut self, cpu: usize, mut task: Process) {
        if task.disabled {
            task.callers.clear();
        } else {
            self.state.switch_in(&mut self.ring, callers_on(cpu), Some(&mut task.kept), task.turn);
        }
        self.running = Some(task);
        self.resume(cpu);
    }
}

impl Machine {
    fn new(depth: usize, top_writable: bool) -> Self {
        let core = |_| Core {
            state: Cpu::default(),
            ring: Slots::new(depth, top_writable),
            running: Some(Process::default()),
        };
        Self { cores: std::array::from_fn(core), waiting: vec![Process::default()], calls: 0 }
    }

    fn apply(&mut self, cpu: usize, op: Op) {
        let (core, waiting) = (&mut self.cores[cpu], self.waiting.len());
        let recorded = core.running.as_mut().filter(|task| !task.disabled);
        match (op, recorded) {
            (Op::Call, Some(task)) => {
                self.calls += 1;
                let entry = Entry { from: self.calls, to: !self.calls, info: self.calls << 8 };
                core.ring.push(entry);
                task.callers.push(entry);
                task.callers.drain(..task.callers.len().saturating_sub(core.ring.depth()));
            }
            (Op::Return, Some(task)) => {
                core.ring.pop();
                task.callers.pop();
            }
            (Op::Fork, Some(task)) => {
                let mut child = Process { callers: task.callers.clone(), ..Process::default() };
                core.state.fork(&mut core.ring, callers_on(cpu), &mut child.kept);
                core.resume(cpu);
                self.waiting.push(child);
            }
            (Op::Fork | Op::NewThread, _) => self.waiting.push(Process::default()),
            (Op::Exec, Some(task)) => {
                task.callers.clear();
                core.state.flush(&mut core.ring);
                core.resume(cpu);
            }
            (Op::Switch { to, swap }, _) if waiting > 0 => {
                let next = self.waiting.remove(to % waiting);
                self.waiting.extend(core.leave(cpu, swap && !next.disabled));
                core.enter(cpu, next);
            }
            (Op::Idle { wipe }, _) => {
                self.waiting.extend(core.leave(cpu, false));
                if wipe {
                    core.ring.wipe();
                }
            }
            (Op::Exit, _) => {
                core.running = None;
                core.resume(cpu);
            }
            (Op::Toggle, _) => {
                if let Some(task) = &mut core.running {
                    task.disabled ^= true;
                    task.callers.clear();
                }
                core.resume(cpu);
            }
            (Op::ToggleWaiting(index), _) if waiting > 0 => {
                self.waiting[index % waiting].disabled ^= true;
            }
            (Op::Reschedule, _) => core.resume(cpu),
            _ => {}
        }
    }
}

fn op() -> impl Strategy<Value = Op> {
    prop_oneof![
        24 => Just(Op::Call),
        8 => Just(Op::Return),
        12 => (0..8usize, any::<bool>()).prop_map(|(to, swap)| Op::Switch { to, swap }),
        4 => any::<bool>().prop_map(|wipe| Op::Idle { wipe }),
        2 => (0..8usize).prop_map(Op::ToggleWaiting),
        6 => prop::sample::select(&[
            Op::Fork, Op::NewThread, Op::Exec, Op::Exit, Op::Exit, Op::Toggle, Op::Reschedule,
        ][..]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0x1c9),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_ring_holds_its_tasks_callers_and_nothing_else(
        depth in prop::sample::select(&[4usize, 8, 16, 32][..]),
        top_writable: bool,
        ops in prop::collection::vec((0..CPUS, op()), 0..600),
    ) {
        let mut machine = Machine::new(depth, top_writable);
        machine.cores.iter_mut().enumerate().for_each(|(cpu, core)| core.resume(cpu));
        for (cpu, op) in ops {
            machine.apply(cpu, op);
            let core = &machine.cores[cpu];
            if let Some(task) = core.running.as_ref().filter(|task| !task.disabled) {
                let empty = vec![Entry::default(); depth - task.callers.len()];
                prop_assert_eq!(core.ring.contents(), [empty, task.callers.clone()].concat());
            }
        }
    }
}

/// A CPU that a task with one entry has just left, and that task.
fn after_a_switch(on: Demand) -> (Cpu, Slots, Task) {
    let (cpu, mut ring, mut task) = (Cpu::default(), Slots::new(4, true), Task::default());
    cpu.resume(&mut ring, Some(on));
    ring.push(Entry { from: 1, to: 2, info: 3 });
    cpu.switch_out(&mut ring, on, &mut task, Turn(1));
    cpu.resume(&mut ring, None);
    ring.writes = 0;
    (cpu, ring, task)
}

#[test]
fn an_untouched_ring_is_not_written() {
    let on = callers_on(0);
    let (cpu, mut ring, mut task) = after_a_switch(on);
    cpu.switch_in(&mut ring, on, Some(&mut task), Turn(1));
    cpu.resume(&mut ring, Some(on));
    assert_eq!((ring.writes, ring.is_empty()), (0, false));
}

#[test]
fn a_task_with_nothing_kept_gets_one_flush() {
    let (cpu, mut ring, _) = after_a_switch(callers_on(0));
    let on = Demand { care: Care::Flush, ..callers_on(0) };
    cpu.switch_in(&mut ring, on, None, Turn(7));
    cpu.resume(&mut ring, Some(on));
    assert_eq!((ring.writes, ring.is_empty()), (4, true));
}

#[test]
fn entries_do_not_outlive_their_filter() {
    let other = Demand { filter: 2, ..callers_on(0) };
    let (cpu, mut ring, mut task) = after_a_switch(callers_on(0));
    cpu.switch_in(&mut ring, other, Some(&mut task), Turn(1));
    cpu.resume(&mut ring, Some(other));
    assert!(ring.is_empty());

    ring.push(Entry { from: 1, to: 2, info: 3 });
    cpu.resume(&mut ring, Some(callers_on(0)));
    assert!(ring.is_empty());
}

#[test]
fn a_guest_has_no_gaps() {
    let on = Demand { care: Care::Guest, ..callers_on(0) };
    let (cpu, mut ring, mut task) = after_a_switch(on);
    cpu.resume(&mut ring, Some(on));
    assert!(!ring.is_empty());

    ring.wipe();
    cpu.switch_in(&mut ring, Demand { filter: 2, ..on }, Some(&mut task), Turn(5));
    assert!(!ring.is_empty());
}

#[test]
fn only_callers_in_user_mode_are_inherited() {
    for care in [Care::Flush, Care::Carry, Care::Inherit, Care::Guest] {
        let on = Demand { care, ..callers_on(0) };
        let (cpu, mut ring, _) = after_a_switch(on);
        let mut child = Task::default();
        cpu.fork(&mut ring, on, &mut child);
        cpu.switch_in(&mut ring, on, Some(&mut child), Turn(0));
        assert_eq!(ring.is_empty(), care != Care::Inherit, "{care:?}");
    }
}

#[test]
fn what_each_event_is_due() {
    use branch::{CALL_STACK, KERNEL, USER};
    const ANY: u64 = 1 << 3;
    let event = |branches| Event { branches, per_task: true, logs_counters: false, guest: false };
    let everywhere =
        |branches| Event { per_task: false, ..event(branches) }.with_data_for_every_task();
    for (event, usually, with_all) in [
        (event(USER | CALL_STACK), Care::Inherit, Care::Inherit),
        (event(USER | KERNEL | CALL_STACK), Care::Carry, Care::Carry),
        (event(KERNEL | CALL_STACK), Care::Flush, Care::Flush),
        (event(USER | ANY), Care::Flush, Care::Carry),
        (event(USER | KERNEL | ANY), Care::Flush, Care::Flush),
        (Event { per_task: false, ..event(USER | CALL_STACK) }, Care::Flush, Care::Flush),
        (everywhere(USER | CALL_STACK), Care::Inherit, Care::Inherit),
        (everywhere(USER | ANY), Care::Flush, Care::Flush),
        (Event { logs_counters: true, ..event(USER | ANY) }, Care::Flush, Care::Flush),
        (Event { guest: true, ..event(USER | CALL_STACK) }, Care::Guest, Care::Guest),
    ] {
        let due = [Scope::CallStack, Scope::All].map(|scope| event.care(scope));
        assert_eq!(due, [usually, with_all], "{event:?}");
    }
}
