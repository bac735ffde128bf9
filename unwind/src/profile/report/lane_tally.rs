//! Counts samples by what their instruction does with SVE's lanes.

use perf_regs_uapi::arm64::{AARCH64_ABI, Reg};
use perf_regs_uapi::vector::Kind;

use crate::abi::arm64::sve::{LaneUse, decode};
use crate::weight::Amount;
use crate::{FrameKind, Trace};

/// The samples that were taken in one entry.
#[derive(Clone, Default)]
pub struct Tally {
    pub sve: Amount,
    /// Those at an instruction that could not be read or decoded, or without its predicate.
    pub unknown: Amount,
    pub governed: Amount,
    /// The sum of their shares of active lanes, by samples and by periods.
    pub active: (f64, f64),
}

impl Tally {
    pub fn add(&mut self, trace: &Trace, amount: Amount) {
        let Some(location) = trace.chain.links.first().map(|it| trace.locations.get(it.location))
        else {
            return;
        };
        if location.kind != FrameKind::User || trace.abi() != Some(AARCH64_ABI.name) {
            return;
        }
        let used = location.instruction.map(decode);
        if used.is_some_and(|used| used != LaneUse::NotSve) {
            self.sve += amount;
        }
        let share = match used {
            Some(LaneUse::NotSve | LaneUse::Ungoverned) => return,
            Some(LaneUse::Governed { predicate, lane_bytes }) => {
                active(trace, predicate, lane_bytes)
            }
            Some(LaneUse::Unknown) | None => None,
        };
        let Some(share) = share else { return self.unknown += amount };
        self.governed += amount;
        self.active.0 += share * amount.samples as f64;
        self.active.1 += share * amount.period as f64;
    }
}

/// A predicate has a bit for each byte of a vector, and that of a lane's lowest byte counts.
fn active(trace: &Trace, predicate: u32, lane_bytes: u32) -> Option<f64> {
    let (dump, request) = (trace.dump()?, trace.vector_request()?);
    let bits = dump.vectors()?.get(Kind::Predicate, &request, predicate)?;
    let bytes =
        dump.get(Reg::Vg.number())?.checked_mul(8).filter(|bytes| (16..=256).contains(bytes))?;
    let lanes = (0..bytes as usize).step_by(lane_bytes as usize);
    let count = lanes.len() as f64;
    let set: Option<u64> = lanes.map(|bit| Some(bits.get(bit / 64)? >> (bit % 64) & 1)).sum();
    Some(set? as f64 / count)
}
