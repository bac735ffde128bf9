//! Watched tasks: one alone, or two with different callers that take turns.

use std::io::{self, Write};
use std::os::fd::OwnedFd;

use super::script::{Mark, Script, Site};
use super::source::Source;
use super::walker::Walker;
use super::watch::Watch;
use crate::outcome::{Attempt, Result};
use crate::perf::{Attr, Target, flag};
use crate::sys::{self, Pinned};

/// The rounds whose samples are sure to fit in a ring buffer.
pub const BATCH: usize = 25;
pub const SWITCHES_PER_ROUND: usize = 4;

/// A byte that two tasks hand each other, so that each runs between any two turns of the other.
pub struct Baton([(OwnedFd, OwnedFd); 2]);

impl Baton {
    /// It must be older than the tasks. The first of them has it.
    pub fn new() -> Result<Self> {
        let pipe = |content: &[u8]| -> io::Result<_> {
            let (reader, mut writer) = io::pipe()?;
            writer.write_all(content)?;
            Ok((sys::inheritable(&reader)?, sys::inheritable(&writer)?))
        };
        Ok(Self([pipe(&[0]).attempt("create a pipe")?, pipe(&[]).attempt("create a pipe")?]))
    }
}

/// What one of the two does. A round has two turns: it makes a call in the first and returns in the
/// second, so its stack is never as the last switch left it.
pub struct Part {
    index: usize,
    /// Its callers between rounds.
    pub chain: Vec<Site>,
    call: Site,
    /// At the start of the first turn, after the call, and at the start of the second.
    pub marks: [Mark; 3],
    /// Where to take each turn, if it is to move.
    pub cpus: Option<[u32; 2]>,
}

impl Part {
    /// The part of task `index`, whose callers are `depth` deep and are `kept` across a switch.
    pub fn new(index: usize, depth: usize, kept: bool, watch: &mut Watch) -> Self {
        let longer: Vec<Site> = (64 * index as Site..).take(depth + 1).collect();
        let (chain, call) = (longer[..depth].to_vec(), longer[depth]);
        let marks = match kept {
            true => [watch.expect(&chain), watch.expect(&longer), watch.expect(&longer)],
            false => [watch.expect(&[]), watch.expect_at_most(&[call]), watch.expect(&[])],
        };
        Self { index, chain, call, marks, cpus: None }
    }

    pub fn play<'s>(&self, script: &'s mut Script, baton: &Baton, rounds: usize) -> &'s mut Script {
        let (own, other) = (&baton.0[self.index].0, &baton.0[1 - self.index].1);
        let begin = |script: &mut Script, turn: usize| {
            script.read_byte(own);
            if let Some(cpus) = self.cpus {
                script.move_to(cpus[turn]);
            }
        };
        script.repeat(rounds, |script| {
            begin(script, 0);
            script.mark(self.marks[0]).call(&[self.call]).mark(self.marks[1]).write_byte(other);
            begin(script, 1);
            script.mark(self.marks[2]).ret(1).write_byte(other);
        })
    }
}

/// Who is watched, and what a switch does to the entries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watching {
    TasksKept,
    TasksFlushed,
    CpuKept,
    CpuFlushed,
}

/// Two unrelated tasks on the probe's CPU.
pub struct Duet<'a> {
    pub parts: Vec<Part>,
    /// One for each task, or one for the CPU.
    pub watches: Vec<Watch<'a>>,
    pub walkers: [Walker; 2],
    baton: Baton,
    rounds: usize,
    _pinned: Pinned,
}

impl<'a> Duet<'a> {
    /// Starts the tasks, and takes them down chains of these `depths`.
    pub fn new(source: &'a Source, attr: &Attr, how: Watching, depths: [usize; 2]) -> Result<Self> {
        let (pinned, baton) = (Pinned::here().attempt("stay on one CPU")?, Baton::new()?);
        let mut walkers = [Walker::spawn(source)?, Walker::spawn(source)?];
        let targets = match how {
            Watching::CpuKept | Watching::CpuFlushed => vec![Target::cpu(pinned.cpu)],
            _ => walkers.iter().map(Walker::target).collect(),
        };
        let watches = targets.iter().map(|&target| Watch::new(source, target, attr));
        let mut watches = watches.collect::<Result<Vec<_>>>()?;
        let kept = matches!(how, Watching::TasksKept | Watching::CpuKept);
        let mut parts = Vec::new();
        for (index, walker) in walkers.iter_mut().enumerate() {
            let watch = &mut watches[index % targets.len()];
            let part = Part::new(index, depths[index], kept, watch);
            walker.run(|script| script.call(&part.chain))?;
            parts.push(part);
        }
        Ok(Self { parts, watches, walkers, baton, rounds: 0, _pinned: pinned })
    }

    /// Plays `rounds` more rounds, and checks all their samples.
    pub fn play(&mut self, rounds: usize) -> Result {
        let hello = self.walkers[0].hello;
        for done in (0..rounds).step_by(BATCH) {
            for (walker, part) in self.walkers.iter_mut().zip(&self.parts) {
                walker.send(|script| part.play(script, &self.baton, BATCH.min(rounds - done)))?;
            }
            self.walkers.iter_mut().try_for_each(Walker::finish)?;
            self.watches.iter_mut().try_for_each(|watch| watch.drain(&hello))?;
        }
        self.rounds += rounds;
        self.watches.iter_mut().try_for_each(|watch| watch.conclude(&hello, self.rounds))
    }
}

/// One task on the probe's CPU, with an event of its own.
pub struct Solo<'a> {
    pub walker: Walker,
    pub watch: Watch<'a>,
    _pinned: Pinned,
}

impl<'a> Solo<'a> {
    pub fn new(source: &'a Source, attr: &Attr) -> Result<Self> {
        let pinned = Pinned::here().attempt("stay on one CPU")?;
        let walker = Walker::spawn(source)?;
        let target = match attr.has(flag::INHERIT) {
            true => walker.target().on_cpu(pinned.cpu),
            false => walker.target(),
        };
        Ok(Self { watch: Watch::new(source, target, attr)?, walker, _pinned: pinned })
    }

    /// See [`Watch::conclude`].
    pub fn conclude(&mut self, visits: usize) -> Result {
        self.watch.conclude(&self.walker.hello, visits)
    }
}
