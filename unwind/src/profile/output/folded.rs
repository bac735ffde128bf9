//! Stacks added up by the names of their frames: `comm;outer;inner WEIGHT`.

use std::io::Write;

use super::Style;
use crate::locations::NameId;
use crate::profile::collect::{Collector, PerLocation, Totals, collect};
use crate::profile::stacks::{Stacks, pack, unpack};
use crate::profile::traces::Traces;
use crate::text::OneLine;
use crate::weight::Amount;
use crate::{Error, Trace};

pub fn write(traces: &mut impl Traces, style: Style, out: &mut impl Write) -> Result<(), Error> {
    let (folded, _) = Folded::collect(traces, style)?;
    for (stack, weight) in &folded.stacks {
        writeln!(out, "{}", folded.line(stack, *weight)).map_err(Error::Write)?;
    }
    Ok(())
}

/// Stacks of [`NameId`]s, innermost first and the thread's name last.
#[derive(Default)]
struct ByName {
    stacks: Stacks,
    /// The names of a location's inlined functions, and its own. These lie closer together than the locations.
    by_location: PerLocation<(Box<[NameId]>, NameId)>,
}

impl Collector for ByName {
    fn add(&mut self, trace: &Trace, amount: Amount) {
        for &link in &trace.chain.links {
            let (inlined, label) = self.by_location.get(trace.locations, link, || {
                let location = trace.locations.get(link.location);
                (location.inlined.clone(), location.label)
            });
            inlined.iter().for_each(|&name| self.stacks.push(name));
            self.stacks.push(*label);
        }
        self.stacks.push(trace.comm);
        self.stacks.add(amount);
    }
}

pub struct Folded {
    /// The names as they are written, in order.
    pub fields: Vec<String>,
    /// Packed indices of fields, in order, each with its weight.
    pub stacks: Vec<(Box<[u8]>, u64)>,
}

impl Folded {
    /// Names that are written alike become one.
    pub fn collect(traces: &mut impl Traces, style: Style) -> Result<(Self, Totals), Error> {
        let (ByName { stacks, .. }, totals) = collect(traces, style.weight, ByName::default)?;
        let by_name: Vec<String> =
            traces.source().locations.names.all.iter().map(|it| field(it)).collect();
        let mut fields = by_name.clone();
        fields.sort_unstable();
        fields.dedup();
        let rank = |field| fields.partition_point(|other| other < field) as u32;
        let ranks: Vec<u32> = by_name.iter().map(rank).collect();

        let (mut indices, mut packed) = (Vec::new(), Vec::new());
        let renumber = |(stack, amount): (Box<[u8]>, Amount)| {
            indices.extend(unpack(&stack).map(|name| ranks[name as usize]));
            if !style.reverse {
                indices.reverse();
            }
            packed.clear();
            indices.drain(..).for_each(|index| pack(index, &mut packed));
            (Box::from(&packed[..]), amount.get(totals.weight))
        };
        let mut stacks: Vec<(Box<[u8]>, u64)> =
            stacks.into_vec().into_iter().map(renumber).collect();
        stacks.sort_unstable();
        stacks.dedup_by(|(stack, weight), (kept, total)| {
            let is_same = stack == kept;
            *total += if is_same { *weight } else { 0 };
            is_same
        });
        Ok((Self { fields, stacks }, totals))
    }

    pub fn line(&self, stack: &[u8], weight: u64) -> String {
        let fields: Vec<&str> = unpack(stack).map(|at| &self.fields[at as usize][..]).collect();
        format!("{} {weight}", fields.join(";"))
    }
}

/// The format has no escapes. Its readers split at `;`, skip a line that starts with `# `, and take
/// a number after a space for one more count.
fn field(name: &str) -> String {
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
