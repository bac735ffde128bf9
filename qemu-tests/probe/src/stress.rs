//! Fast sampling into small rings, over tasks that fork, exec, exit and take signals.

use std::io::{self, Write};
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};

use crate::case::{Context, Observed, Report};
use crate::cases::values;
use crate::kernel_log::KernelLog;
use crate::ktap;
use crate::machine::Machine;
use crate::outcome::{Attempt, PATIENCE, Result, ensure};
use crate::perf::{Sampler, Taken, flag, pmu};
use crate::sys;
use crate::workload::{Command, Hello, Plant, ROW_BYTES, Rows, Task, Workload, action};

const PERIOD_NS: u64 = 100_000;
/// The timer's ring overflows when the probe pauses, and that of the page faults in any burst.
const CLOCK_RING: usize = 128 << 10;
const FAULT_RING: usize = 8 << 10;
/// Tasks at once, at most.
const TASKS: usize = 2;
/// However short the run, it goes on until it has checked this many planted samples.
const MINIMUM: usize = 500;

/// What a task does next, by turns. An `exec` to the next ABI follows the last.
const TURNS: &[(u64, usize)] = &[
    (action::SPIN, 20_000),
    (action::SPIN | action::IN_CHILD, 2000),
    (action::SIGNAL, 300),
    (action::SPIN | values::FAULT, 100),
    (action::SIGNAL | values::FAULT | action::IN_CHILD, 20),
];

pub fn run(out: &mut impl Write, machine: &Machine, duration: Duration) -> io::Result<bool> {
    writeln!(out, "{}\n1..1", ktap::VERSION)?;
    let check = |cx: &mut Context| stress(cx, duration);
    let report = Report::of(machine, &machine.workloads[0], &mut KernelLog::open(), check);
    ktap::write_result(out, 1, "stress", None, &report)
}

/// A workload that runs here, and what its samples must say.
struct Program<'a> {
    workload: &'a Workload,
    hello: Hello,
    rows: Rows,
}

/// A line of tasks, with the events that they inherit.
struct Lane {
    task: Task,
    samplers: Vec<Sampler>,
    turn: usize,
    program: usize,
    since: Instant,
}

#[derive(Default)]
struct Tally {
    samples: usize,
    planted: usize,
    overflows: usize,
    execs: usize,
}

fn stress(cx: &mut Context, duration: Duration) -> Observed {
    let mut tally = Tally::default();
    let result = churn(cx, duration, &mut tally);
    let Tally { samples, planted, overflows, execs } = tally;
    cx.note(format_args!("samples: {samples}"));
    cx.note(format_args!("{planted} with planted values; {overflows} full rings; {execs} execs"));
    result.map(|()| "every record whole, every value true".into())
}

fn churn(cx: &Context, duration: Duration, tally: &mut Tally) -> Result {
    let mut programs = Vec::new();
    // An ABI that the kernel cannot execute is left out.
    for (workload, mut task) in
        cx.machine.workloads.iter().filter_map(|it| Some((it, it.spawn().ok()?)))
    {
        let (hello, rows) = (task.hello, task.plant(Plant::store_by_row(&task.hello))?);
        programs.push(Program { workload, hello, rows });
    }
    let lanes = 0..available_parallelism().map_or(1, usize::from).min(TASKS);
    let mut lanes = lanes.map(|_| Lane::start(cx)).collect::<Result<Vec<_>>>()?;

    let start = Instant::now();
    for pass in 0.. {
        let enough = tally.planted >= MINIMUM && tally.overflows > 0 && tally.execs > 0;
        if enough && start.elapsed() >= duration {
            break;
        }
        ensure!(enough || start.elapsed() < PATIENCE, "too few samples", "too little happened");
        // Now and then, for long enough that the rings fill.
        sleep(Duration::from_millis(if pass % 64 == 0 { 60 } else { 5 }));
        tally.overflows = 0;
        for lane in &mut lanes {
            for sampler in &mut lane.samplers {
                sampler.drain(|taken| check(cx, &programs, taken, tally))?;
                tally.overflows += sampler.overflows;
            }
            lane.advance(&programs, tally)?;
        }
    }
    Ok(())
}

impl Lane {
    fn start(cx: &Context) -> Result<Self> {
        let mut task = cx.workload.spawn()?;
        task.plant(Plant::store_by_row(&task.hello))?;
        let mut clock = pmu::cpu_clock();
        clock.period = PERIOD_NS;
        let mut samplers = Vec::new();
        for cpu in sys::allowed_cpus().attempt("list the CPUs")? {
            for (attr, ring) in [(clock, CLOCK_RING), (pmu::page_faults(), FAULT_RING)] {
                let attr = attr.with(flag::INHERIT).dumps(cx.mask()).stack(ROW_BYTES as u32);
                let target = task.target().on_cpu(cpu);
                let event =
                    target.open(&attr.in_kernel(), None).or_else(|_| target.open(&attr, None));
                samplers.push(event?.map(ring)?.enabled()?);
            }
        }
        task.send(Command::Run { actions: 0, rounds: 0 })?;
        Ok(Self { task, samplers, turn: 0, program: 0, since: Instant::now() })
    }

    /// Gives the task its next turn, if it has finished the last.
    fn advance(&mut self, programs: &[Program], tally: &mut Tally) -> Result {
        if !self.task.has_answered()? && self.since.elapsed() < PATIENCE {
            return Ok(());
        }
        self.task.reply()?;
        if self.turn == TURNS.len() {
            (self.turn, self.program) = (0, (self.program + 1) % programs.len());
            self.task.exec(programs[self.program].workload)?;
            self.task.plant(Plant::store_by_row(&self.task.hello))?;
            tally.execs += 1;
        }
        let (actions, rounds) = TURNS[self.turn];
        (self.turn, self.since) = (self.turn + 1, Instant::now());
        self.task.send(Command::Run { actions, rounds })
    }
}

/// The record has parsed already. Each ABI has its own addresses, so the pc tells whose it is.
fn check(cx: &Context, programs: &[Program], taken: &Taken, tally: &mut Tally) -> Result {
    tally.samples += 1;
    for Program { hello, rows, .. } in programs {
        let user_pc = || taken.user(rows.abi.numbering.pc).unwrap_or(0);
        let pc = if taken.in_user_mode() { taken.ip() } else { user_pc() };
        if hello.spin.contains(pc) || hello.store.contains(pc) {
            let expect = rows.at(pc);
            let is_blind = cx.kernel.switches_blind
                && !taken.in_user_mode()
                && taken.stack_user.is_some_and(|stack| stack.bytes.is_empty());
            match taken.regs_user.filter(|_| is_blind) {
                Some(dump) => expect.check("REGS_USER", &dump)?,
                None => expect.check_user(taken)?,
            };
            if taken.in_user_mode() {
                expect.check_dumps(taken)?;
            }
            tally.planted += 1;
        }
    }
    Ok(())
}
