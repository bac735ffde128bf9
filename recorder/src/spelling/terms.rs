//! The settings between an event's slashes.

use alloc::format;

use perf_regs_events::{Attr, flag};

use super::{CallGraph, Spec, names};
use crate::failure::Result;
use crate::options::{MOST_STACK, Rate};
use crate::text::{self, number, ranges};

/// Applies a list such as `event=0x3c,period=1000`.
pub fn apply(spec: &mut Spec, terms: &str) -> Result {
    terms
        .split(',')
        .map(str::trim_ascii)
        .filter(|term| !term.is_empty())
        .try_for_each(|term| one(spec, term))
}

fn one(spec: &mut Spec, term: &str) -> Result {
    let (name, given) = term.split_once('=').unwrap_or((term, "1"));
    let (name, given) = (&*name.trim_ascii().to_ascii_lowercase(), given.trim_ascii());
    let within = |least: u64, most: u64| {
        let value = number(given).filter(|value| (least..=most).contains(value));
        value.ok_or_else(|| failure!("`{name}` takes a number from {least} to {most}"))
    };
    if let Some(config) = config_named(&mut spec.attr, name) {
        *config = within(0, u64::MAX)?;
        return Ok(());
    }
    match name {
        "name" => spec.name = given.trim_matches('\'').into(),
        "period" => spec.rate = Some(Rate::Period(within(1, i64::MAX as u64)?)),
        "freq" => spec.rate = Some(Rate::Frequency(within(1, u32::MAX.into())?)),
        "stack-size" => spec.stack_size = Some(within(8, MOST_STACK.into())? as u32),
        "max-stack" => spec.attr.max_stack = within(0, u16::MAX.into())? as u16,
        "inherit" | "no-inherit" => {
            spec.attr.set(flag::INHERIT, (within(0, 1)? == 1) == (name == "inherit"))
        }
        "call-graph" => {
            spec.call_graph = match given {
                "dwarf" => CallGraph::Dwarf,
                "fp" => CallGraph::FramePointers,
                "no" => CallGraph::None,
                _ => fail!("`call-graph` is dwarf, fp or no"),
            }
        }
        // Every sample has its time, and no ring is overwritten.
        "time" | "no-overwrite" => {}
        _ => {
            let read = |folder| text::read(&format!("{}/{folder}/{name}", spec.pmu.as_ref()?)).ok();
            if let Some(format) = read("format") {
                let fits = set_field(&mut spec.attr, &format, within(0, u64::MAX)?);
                fits.ok_or_else(|| failure!("{given} does not fit `{name}`, which is {format}"))?;
            } else if let Some(terms) = read("events") {
                // The user's own terms give the values that the kernel leaves open.
                terms
                    .split(',')
                    .filter(|term| !term.ends_with('?'))
                    .try_for_each(|term| one(spec, term))?;
            } else if let Some((kind, config)) = names::find(name).filter(|_| spec.pmu.is_some()) {
                spec.attr.config = config;
                if names::raw(name).is_none() {
                    spec.attr.kind = kind;
                }
            } else {
                fail!(
                    "it has no term `{name}`. Use period, freq, name, call-graph, stack-size, max-stack, \
                     no-inherit, config, or one in its PMU's folder in sysfs"
                );
            }
        }
    }
    Ok(())
}

fn config_named<'a>(attr: &'a mut Attr, name: &str) -> Option<&'a mut u64> {
    match name {
        "config" => Some(&mut attr.config),
        "config1" => Some(&mut attr.bp_addr),
        "config2" => Some(&mut attr.bp_len),
        _ => None,
    }
}

/// Spreads `value` over the bits that a format such as `config:0-7,32-35` lists.
fn set_field(attr: &mut Attr, format: &str, mut value: u64) -> Option<()> {
    let (config, bits) = format.split_once(':')?;
    let config = config_named(attr, config)?;
    for bit in ranges(bits)?.into_iter().flatten() {
        *config = *config & !1u64.checked_shl(bit)? | (value & 1) << bit;
        value >>= 1;
    }
    (value == 0).then_some(())
}
