//! What to record, and the recorder's command line for that.

use std::ffi::OsString;
use std::time::Duration;

/// How often an event takes a sample.
#[derive(Clone, Copy, Debug)]
pub enum Rate {
    /// Samples a second.
    Frequency(u32),
    /// Events for each sample.
    Period(u64),
}

/// Whatever is left out has the recorder's default.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The program to start, and its arguments.
    pub program: Vec<OsString>,
    /// Running processes to record.
    pub pids: Vec<u32>,
    /// Whether to record every process.
    pub all_tasks: bool,
    /// The events, as perf spells them.
    pub events: Vec<String>,
    /// Whether context switches are sampled too.
    pub off_cpu: bool,
    /// The functions whose calls or returns are sampled, as `--at` names them.
    pub probes: Vec<String>,
    /// The names of the vector registers to sample too.
    pub vectors: Option<String>,
    /// The rate of the events and the probes.
    pub rate: Option<Rate>,
    /// When to stop.
    pub duration: Option<Duration>,
    /// A fixed size for the stack dumps.
    pub stack_size: Option<u32>,
    /// The size of each CPU's ring.
    pub ring_kib: Option<u32>,
    /// Whether the sieve is off.
    pub whole_stacks: bool,
    /// Whether the program gets our input through the link.
    pub relays_input: bool,
}

impl Settings {
    /// The arguments of a recorder that writes to the descriptor `to`, and hears requests on
    /// `from`.
    pub fn arguments(&self, to: i32, from: Option<i32>) -> Vec<OsString> {
        let mut words = vec![format!("--to={to}")];
        words.extend(from.map(|from| format!("--from={from}")));
        words.extend(self.pids.iter().map(|pid| format!("--pid={pid}")));
        words.extend(self.events.iter().map(|event| format!("--event={event}")));
        words.extend(self.probes.iter().map(|probe| format!("--at={probe}")));
        words.extend(self.vectors.iter().map(|names| format!("--vector-regs={names}")));
        words.extend(self.rate.map(|rate| match rate {
            Rate::Frequency(frequency) => format!("--frequency={frequency}"),
            Rate::Period(period) => format!("--count={period}"),
        }));
        words.extend(
            self.duration.map(|time| format!("--duration={:.3}", time.as_secs_f64().max(0.001))),
        );
        words.extend(self.stack_size.map(|bytes| format!("--stack-size={bytes}")));
        words.extend(self.ring_kib.map(|kib| format!("--ring-size={kib}")));
        let flags = [
            ("-a", self.all_tasks),
            ("--off-cpu", self.off_cpu),
            ("--whole-stacks", self.whole_stacks),
            ("--stdin", self.relays_input && from.is_some()),
            ("--", true),
        ];
        words.extend(flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0.to_owned()));
        words.into_iter().map(OsString::from).chain(self.program.iter().cloned()).collect()
    }
}
