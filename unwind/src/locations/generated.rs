//! Locations in the code that a runtime has made. Each holds for one process, and for some time.

use perf_regs_perf_data::Recording;

use super::{Key, Locations, Source};
use crate::binary::jit::Generated;
use crate::rule::{Code, Origin, PcKind, Rule, Spot, Step, UnwindAbi};
use crate::walk::{Arrival, LocationId};

impl Locations {
    /// Whether the runtime of the current process lists a function at `address`.
    pub(super) fn is_listed(
        &mut self,
        address: u64,
        arrival: Arrival,
        recording: &Recording,
    ) -> bool {
        let inside = address.wrapping_sub((arrival == Arrival::Return).into());
        self.process.is_some_and(|pid| {
            *self.has_list.get_or_insert_with(|| self.modules.lists_code(pid, recording))
                && self.modules.generated_function(pid, inside, recording).function.is_some()
        })
    }

    /// The location of `address`, whose place in its module is `key`.
    pub(super) fn generated(
        &mut self,
        key: Key,
        address: u64,
        abi: &'static UnwindAbi,
        recording: &Recording,
    ) -> LocationId {
        if let Some((id, during)) = self.generated.get(&(self.process, address, key))
            && during.contains(&recording.now)
        {
            return *id;
        }
        let (mut location, mut during) = (self.examine(&key, abi, recording), 0..u64::MAX);
        let inside = location.offset.wrapping_add(address.wrapping_sub(key.offset));
        // After a fork, the code may be listed by the process that mapped it.
        let mapper =
            self.modules.get(key.module).identity.pid.filter(|&it| Some(it) != self.process);
        for pid in self.process.into_iter().chain(mapper) {
            let answer = self.modules.generated_function(pid, inside, recording);
            during = during.start.max(answer.during.start)..during.end.min(answer.during.end);
            let Some(function) = answer.function else { continue };
            location.label = self.names.symbol(function.name());
            location.symbol_offset = Some(inside - function.start());
            if key.arrival != Arrival::Sigreturn {
                let by_frame_pointer = || abi.has_frame_records.then(|| Rule::frame_record(abi));
                location.step = stored_rule(&function, address, key.pc_kind(), abi, recording)
                    .or_else(by_frame_pointer)
                    .map_or(location.step, Step::Caller);
            }
            let line = self.detail.lines.then(|| function.line(inside, recording.endian));
            location.source =
                Source::new(Vec::from_iter(line.flatten()), self.detail, &mut self.names);
            break;
        }
        self.modules.note_warnings();
        let id = self.all.len() as LocationId;
        self.all.push(location);
        self.generated.insert((self.process, address, key), (id, during));
        id
    }
}

/// What the code and the unwind table in a jitdump file say.
fn stored_rule(
    function: &Generated,
    address: u64,
    kind: PcKind,
    abi: &'static UnwindAbi,
    recording: &Recording,
) -> Option<Rule> {
    let code = Code::new(function.binary(abi, recording.endian)?);
    match Spot::new(abi, &code, address, kind).step_in_generated_code() {
        // A shortcut would outlive the function, so it must not pass for plain DWARF.
        Step::Caller(rule) => Some(Rule { origin: Origin::Inferred, ..rule }),
        _ => None,
    }
}
