//! The command line.

use alloc::vec::Vec;
use core::ffi::CStr;

use crate::failure::Result;
use crate::sys::Fd;
use crate::text::{digits, number};

pub const USAGE: &str = "\
Records stacks into a file that `perf-regs report` reads.

Usage: perf-regs-recorder [OPTIONS] [-- PROGRAM [ARGUMENT...]]

  -p PIDS             Record these running processes, such as 100,102
  -a                  Record every process
  -e EVENT            The event, as perf spells it; repeatable [default: cycles, or cpu-clock]
  -F HZ               Samples a second [default: 499]
  -c COUNT            Take a sample every COUNT events
  --off-cpu           Also sample each context switch
  --at [FILE:]NAME    Sample each call of a function, or with NAME%return each return; repeatable
  --vector-regs NAMES Also sample these vector registers, such as ymm, neon or p
  --duration SECONDS  Stop after this long
  -o FILE             The file to make [default: perf.data]
  --stack-size BYTES  The bytes of stack that the kernel copies for each sample
  --ring-size KIB     The size of each CPU's ring buffer [default: 512, or more with much memory]
  --whole-stacks      Keep every word of the stacks and every register
";

/// The largest stack dump that a sample can ask for.
pub const MOST_STACK: u32 = 65528;

/// How often an event takes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples a second.
    Frequency(u64),
    /// Events for each sample.
    Period(u64),
}

#[derive(Default)]
pub struct Options<'a> {
    pub pids: Vec<u32>,
    pub all_tasks: bool,
    pub events: Vec<&'a str>,
    pub off_cpu: bool,
    pub probes: Vec<&'a str>,
    pub vectors: Option<&'a str>,
    pub rate: Option<Rate>,
    pub milliseconds: Option<u64>,
    pub file: Option<&'a [u8]>,
    pub stack_size: Option<u32>,
    pub ring_kib: Option<u32>,
    pub whole_stacks: bool,
    /// `--to FD`: the stream goes to a host. If that is standard output, the program's output goes
    /// inside it.
    pub to: Option<Fd>,
    /// `--from FD`: the host's requests come from here.
    pub from: Option<Fd>,
    /// `--stdin`: the program's input is among those requests.
    pub relays_input: bool,
    pub program: &'a [&'a CStr],
}

impl<'a> Options<'a> {
    /// `None` if help is wanted.
    pub fn parse(arguments: &'a [&'a CStr]) -> Result<Option<Self>> {
        let (mut options, mut rest) = (Self::default(), arguments.get(1..).unwrap_or_default());
        while let Some(word) =
            rest.first().map(|word| word.to_bytes()).filter(|it| it.starts_with(b"-"))
        {
            rest = &rest[1..];
            let (name, attached) = match (word, word.iter().position(|&byte| byte == b'=')) {
                (b"--", _) => break,
                ([_, b'-', ..], Some(at)) => (&word[..at], Some(&word[at + 1..])),
                ([_, letter, _, ..], _) if b"peFco".contains(letter) => {
                    (&word[..2], Some(&word[2..]))
                }
                _ => (word, None),
            };
            match word {
                b"-h" | b"--help" => return Ok(None),
                b"-a" | b"--all-cpus" => options.all_tasks = true,
                b"--whole-stacks" => options.whole_stacks = true,
                b"--off-cpu" => options.off_cpu = true,
                b"--stdin" => options.relays_input = true,
                _ => {
                    let value = attached.or_else(|| Some(rest.split_off_first()?.to_bytes()));
                    options.set(str::from_utf8(name).unwrap_or("?"), value.unwrap_or_default())?;
                }
            }
        }
        options.program = rest;
        match (options.all_tasks, options.pids.is_empty(), rest.is_empty()) {
            (false, true, true) => {
                fail!("say what to record: -- PROGRAM, -p PIDS or -a. --help says more")
            }
            (true, false, _) => fail!("give either -p or -a"),
            _ => Ok(Some(options)),
        }
    }

    /// Whether samples pass the sieve. It would drop the arguments that a probe is set for.
    pub fn is_sieved(&self) -> bool {
        !self.whole_stacks && self.probes.is_empty()
    }

    /// Whether the program has to be stopped after its start, so that its functions can be found.
    pub fn finds_probes_in_program(&self) -> bool {
        !self.probes.is_empty() && self.pids.is_empty() && !self.all_tasks
    }

    fn set(&mut self, name: &str, bytes: &'a [u8]) -> Result {
        let value = str::from_utf8(bytes).unwrap_or_default().trim_ascii();
        let needs = |what: &str| failure!("{name} takes {what}, not `{value}`");
        let within = |least: u64, most: u64| {
            let found = number(value).filter(|number| (least..=most).contains(number));
            found.ok_or_else(|| needs(&alloc::format!("a number from {least} to {most}")))
        };
        let mut set_rate = |rate: Rate| match self.rate.replace(rate) {
            Some(_) => Err(failure!("give one -F or one -c")),
            None => Ok(()),
        };
        match name {
            "-e" | "--event" => self.events.push(value),
            "--at" => self.probes.push(value),
            "--vector-regs" => self.vectors = Some(value),
            "-F" | "--frequency" => set_rate(Rate::Frequency(within(1, 1_000_000)?))?,
            "-c" | "--count" => set_rate(Rate::Period(within(1, i64::MAX as u64)?))?,
            "-p" | "--pid" => {
                let pids = value.split([',', ' ', '\t', '\r', '\n']).filter(|pid| !pid.is_empty());
                let pids: Option<Vec<u32>> = pids.map(number).collect();
                let pids = pids.filter(|pids| !pids.is_empty());
                self.pids.extend(pids.ok_or_else(|| needs("process ids, such as 100,102"))?);
            }
            "--duration" => {
                let time = milliseconds(value).filter(|time| (1..1 << 40).contains(time));
                self.milliseconds = Some(time.ok_or_else(|| needs("seconds, such as 10 or 0.5"))?);
            }
            "-o" | "--output" if matches!(bytes, b"" | b"-") => return Err(needs("a file's name")),
            "-o" | "--output" => self.file = Some(bytes),
            "--stack-size" => self.stack_size = Some(within(8, MOST_STACK.into())? as u32),
            "--ring-size" => self.ring_kib = Some(within(128, 1 << 20)? as u32),
            "--to" => self.to = Some(Fd(within(0, 1 << 20)? as i32)),
            "--from" => self.from = Some(Fd(within(0, 1 << 20)? as i32)),
            _ => fail!("unknown option {name}: --help lists them"),
        }
        Ok(())
    }
}

fn milliseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let thousandths = fraction.bytes().chain([b'0'; 3]).take(3);
    let all: Vec<u8> = whole.bytes().chain(thousandths).collect();
    digits(&all, 10).filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))
}
