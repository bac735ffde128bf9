//! Where branch stacks come from: the CPU, or the model in `qemu-tests/kernel/lbr_*.c`.

use std::fs;
use std::str::FromStr;

use perf_regs_uapi::sample::field;
use perf_regs_uapi::x86::Reg;

use crate::outcome::{Attempt, Result, Stop};
use crate::perf::{Attr, Target, pmu};

/// Bits of `branch_sample_type`.
const USER: u64 = 1 << 0;
const CALL_STACK: u64 = 1 << 11;
const DIRECT_CALLS: u64 = 1 << 13;
const HW_INDEX: u64 = 1 << 17;

const PARAMETERS: &str = "/sys/module/lbr_model/parameters";

pub struct Source {
    /// An event with no branch stack.
    pub plain: Attr,
    /// How many entries the ring has.
    pub depth: usize,
    /// The turns of a spin that is sure to be sampled.
    pub turns: usize,
    pub model: Option<Model>,
}

impl Source {
    pub fn find() -> Result<Self> {
        if let Some(model) = Self::modelled("lbr")? {
            return Ok(model);
        }
        let depth = depth("cpu").or_else(|| depth("cpu_core")).ok_or_else(|| {
            Stop::skip("this machine has no last-branch record, and no model of one is built in")
        })?;
        Ok(Self { plain: pmu::cycles()?, depth, turns: 3 * pmu::PERIOD as usize, model: None })
    }

    /// The model's PMU of this name, if there is one.
    pub fn modelled(name: &str) -> Result<Option<Self>> {
        let Some(depth) = depth(name) else { return Ok(None) };
        Ok(Some(Self { plain: pmu::named(name, 0, 1)?, depth, turns: 1, model: Some(Model) }))
    }

    /// The model, for a case that needs to look inside the hardware or to change it.
    pub fn model(&self) -> Result<Model> {
        self.model.ok_or_else(|| Stop::skip("only the LBR model can show this"))
    }

    /// An event that samples open calls.
    pub fn call_stack(&self) -> Result<Attr> {
        self.branches(CALL_STACK, "call-stack mode")
    }

    /// An event that samples recent calls, whether or not they have returned.
    pub fn path(&self) -> Result<Attr> {
        self.branches(DIRECT_CALLS, "filter for direct calls")
    }

    /// An event that samples recent branches of every kind.
    #[cfg(target_arch = "x86_64")]
    pub fn any(&self) -> Result<Attr> {
        const ANY: u64 = 1 << 3;
        self.branches(ANY, "mode for all branches")
    }

    fn branches(&self, kind: u64, what: &str) -> Result<Attr> {
        let fields = field::IP | field::CPU | field::BRANCH_STACK;
        let mut attr = self.plain.fields(fields).regs_user(Reg::Bx.mask());
        attr.branch_sample_type = kind | USER | HW_INDEX;
        match Target::PROBE.try_open(&attr, None) {
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                Err(Stop::skip(format_args!("this last-branch record has no {what}")))
            }
            opened => opened.map(|_| attr).attempt("open a branch-stack event"),
        }
    }

    /// Whether it is architectural LBR, which has no top-of-stack.
    pub fn is_architectural(&self) -> Result<bool> {
        let cpus = fs::read_to_string("/proc/cpuinfo").attempt("read /proc/cpuinfo")?;
        Ok(cpus.split_whitespace().any(|flag| flag == "arch_lbr"))
    }

    pub fn has_read_only_top(&self) -> Result<bool> {
        self.model.map_or(Ok(false), |model| Ok(model.get::<char>("read_only_tos")? == 'Y'))
    }
}

#[derive(Clone, Copy)]
pub struct Model;

impl Model {
    /// Bits of an event's `config`: no task gets storage, and an idle CPU loses its entries.
    pub const FORGET: u64 = 1 << 0;
    pub const SLEEPY: u64 = 1 << 1;

    pub fn get<T: FromStr>(self, parameter: &str) -> Result<T> {
        read(&format!("{PARAMETERS}/{parameter}"))
    }

    pub fn reset(self, counter: &str) -> Result {
        fs::write(format!("{PARAMETERS}/{counter}"), "0").attempt("reset a count of the LBR model")
    }
}

fn depth(pmu: &str) -> Option<usize> {
    read(&format!("/sys/bus/event_source/devices/{pmu}/caps/branches")).ok()
}

fn read<T: FromStr>(path: &str) -> Result<T> {
    let text = fs::read_to_string(path).attempt(format_args!("read {path}"))?;
    text.trim().parse().map_err(|_| Stop::fail("malformed file", format!("{path} holds {text:?}")))
}

/// Whether saved entries belong to the task, as from Linux 6.15 on, and not to its events on one
/// PMU. Nothing but the version says so.
pub fn is_storage_per_task() -> bool {
    crate::sys::version() >= [6, 15]
}
