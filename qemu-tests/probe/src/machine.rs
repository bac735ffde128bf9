//! The kernel that the probe finds itself on.

use std::fs;
use std::path::Path;

use crate::kernel::Kernel;
use crate::workload::Workload;

/// How long a run of `record_mix` is, and which one of that length. The command line can change
/// both.
#[derive(Clone, Copy)]
pub struct Plan {
    pub records: usize,
    pub seed: u64,
}

impl Default for Plan {
    fn default() -> Self {
        Self { records: 1500, seed: 1 }
    }
}

pub struct Machine {
    pub kernel: &'static Kernel,
    /// One for each of the kernel's user ABIs that the probe was built with, the widest first.
    pub workloads: Vec<Workload>,
    pub mix: Plan,
}

impl Machine {
    /// The ABI of the probe itself.
    pub const READER: &str = env!("PERF_REGS_READER");

    pub fn new(kernel: &'static Kernel) -> Result<Self, String> {
        let name = kernel.numbering.name;
        let workloads: Vec<_> = kernel.abis.iter().filter_map(Workload::embedded).collect();
        if workloads.is_empty() {
            return Err(format!(
                "this probe has no workload for a {name} kernel: build one with `perf-regs probe`"
            ));
        }
        Ok(Self { kernel, workloads, mix: Plan::default() })
    }

    pub fn workload(&self, abi: &str) -> Result<&Workload, String> {
        let found = self.workloads.iter().find(|it| it.abi.name.eq_ignore_ascii_case(abi));
        found.ok_or_else(|| {
            let known: Vec<_> = self.workloads.iter().map(|it| it.abi.name).collect();
            format!("no workload for ABI `{abi}`: use one of {}", known.join(", "))
        })
    }

    /// Whether a wider probe could run here. This one then checks only what its width bears on.
    pub fn has_wider_reader(&self) -> bool {
        self.workloads[0].abi.name != Self::READER
    }

    pub fn has_rust_backend(&self) -> bool {
        Path::new("/sys/module/perf_regs/parameters/skid").exists()
    }

    /// The value of `name` on the kernel's command line.
    pub fn boot_parameter(&self, name: &str) -> Option<String> {
        let line = fs::read_to_string("/proc/cmdline").ok()?;
        let own = line.split_whitespace().take_while(|&word| word != "--");
        own.filter_map(|word| word.strip_prefix(name)?.strip_prefix('=')).last().map(String::from)
    }
}

/// Whether `/proc/cpuinfo` lists `feature`.
pub fn cpu_has(feature: &str) -> bool {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    // RISC-V joins them with underscores.
    cpus.split_whitespace().any(|word| {
        word == feature || word.starts_with("rv") && word.split('_').any(|it| it == feature)
    })
}
