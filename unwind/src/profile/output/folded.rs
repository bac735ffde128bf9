//! Stacks added up by the names of their frames: `comm;outer;inner WEIGHT`.

use std::io::Write;

use super::Style;
use crate::locations::{Location, Locations, NameId};
use crate::process::Backing;
use crate::profile::collect::{Collector, PerLocation, Table, Totals, collect};
use crate::profile::stacks::{Stacks, pack, unpack};
use crate::profile::traces::Traces;
use crate::text::OneLine;
use crate::weight::Amount;
use crate::{Error, FrameKind, Trace, binary};

pub fn write(traces: &mut impl Traces, style: Style, out: &mut impl Write) -> Result<(), Error> {
    let (named, totals) = Named::collect(traces, style, |name, _| field(name))?;
    let folded = Folded::new([named], style.reverse);
    for (stack, [amount]) in &folded.stacks {
        writeln!(out, "{}", folded.line(stack, amount.get(totals.weight))).map_err(Error::Write)?;
    }
    Ok(())
}

/// Whose code a frame is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Program,
    Library,
    Kernel,
    /// It was made at run time.
    Generated,
    /// It is a thread's name, or a mark such as `[blocked]`.
    Nobody,
}

impl Owner {
    fn of(location: &Location, locations: &Locations) -> Self {
        let module = locations.modules.get(location.module);
        match location.kind {
            FrameKind::Kernel => Self::Kernel,
            FrameKind::Skid | FrameKind::State => Self::Nobody,
            _ if module.backing == Backing::Anonymous || binary::is_injected(&module.name) => {
                Self::Generated
            }
            _ if module.is_program() => Self::Program,
            _ => Self::Library,
        }
    }
}

/// Stacks of indices into `frames`, innermost first and the thread's name last.
#[derive(Default)]
struct ByName {
    merges_threads: bool,
    stacks: Stacks,
    frames: Table<(NameId, Owner)>,
    /// A location's inlined functions, and its own. These lie closer together than the locations.
    by_location: PerLocation<(Box<[u32]>, u32)>,
}

impl Collector for ByName {
    fn add(&mut self, trace: &Trace, amount: Amount) {
        for &link in &trace.chain.links {
            let (inlined, own) = self.by_location.get(trace.locations, link, || {
                let location = trace.locations.get(link.location);
                let owner = Owner::of(location, trace.locations);
                let mut index = |&name| self.frames.index((name, owner));
                (location.source.inlined.iter().map(&mut index).collect(), index(&location.label))
            });
            inlined.iter().for_each(|&frame| self.stacks.push(frame));
            self.stacks.push(*own);
        }
        if !self.merges_threads {
            self.stacks.push(self.frames.index((trace.comm, Owner::Nobody)));
        }
        self.stacks.add(amount);
    }
}

/// One recording's stacks, as indices into `fields`. Some of those may be alike.
pub struct Named {
    fields: Vec<String>,
    stacks: Stacks,
}

impl Named {
    /// `field` says how a frame is written.
    pub fn collect(
        traces: &mut impl Traces,
        style: Style,
        mut field: impl FnMut(&str, Owner) -> String,
    ) -> Result<(Self, Totals), Error> {
        let new = || ByName { merges_threads: style.merge_threads, ..ByName::default() };
        let (ByName { stacks, frames, .. }, totals) = collect(traces, style.weight, new)?;
        let names = &traces.source().locations.names;
        let fields = frames.iter().map(|&(name, owner)| field(names.get(name), owner)).collect();
        Ok((Self { fields, stacks }, totals))
    }
}

/// A packed stack, and its samples in each of `N` recordings.
pub type Weighed<const N: usize> = (Box<[u8]>, [Amount; N]);

pub struct Folded<const N: usize> {
    /// The names as they are written, in order.
    pub fields: Vec<String>,
    /// Of indices of fields, in order.
    pub stacks: Vec<Weighed<N>>,
}

impl<const N: usize> Folded<N> {
    /// Names that are written alike become one.
    pub fn new(recordings: [Named; N], reverse: bool) -> Self {
        let mut fields: Vec<String> = recordings.iter().flat_map(|it| it.fields.clone()).collect();
        fields.sort_unstable();
        fields.dedup();

        let (mut stacks, mut indices, mut packed) = (Vec::new(), Vec::new(), Vec::new());
        for (number, named) in recordings.into_iter().enumerate() {
            let rank = |field| fields.partition_point(|other| other < field) as u32;
            let ranks: Vec<u32> = named.fields.iter().map(rank).collect();
            stacks.extend(named.stacks.into_vec().into_iter().map(|(stack, amount)| {
                indices.extend(unpack(&stack).map(|name| ranks[name as usize]));
                if !reverse {
                    indices.reverse();
                }
                packed.clear();
                indices.drain(..).for_each(|index| pack(index, &mut packed));
                let mut amounts = [Amount::default(); N];
                amounts[number] = amount;
                (Box::from(&packed[..]), amounts)
            }));
        }
        stacks.sort_unstable_by(|a: &Weighed<N>, b| a.0.cmp(&b.0));
        stacks.dedup_by(|(stack, amounts), (kept, sums)| {
            let is_same = stack == kept;
            sums.iter_mut()
                .zip(*amounts)
                .filter(|_| is_same)
                .for_each(|(sum, amount)| *sum += amount);
            is_same
        });
        Self { fields, stacks }
    }

    pub fn line(&self, stack: &[u8], weight: u64) -> String {
        let fields: Vec<&str> = unpack(stack).map(|at| &self.fields[at as usize][..]).collect();
        format!("{} {weight}", fields.join(";"))
    }
}

/// The format has no escapes. Its readers split at `;`, skip a line that starts with `# `, and take
/// a number after a space for one more count.
pub fn field(name: &str) -> String {
    let mut field = OneLine(name.trim()).to_string().replace(';', ":");
    if field.is_empty() || field.starts_with("# ") {
        field.insert(0, '_');
    }
    match field.rsplit_once(' ') {
        Some((front, last)) if last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => {
            format!("{front}_{last}")
        }
        _ => field,
    }
}
