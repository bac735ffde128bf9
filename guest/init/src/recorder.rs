//! What a `perf record` needs from us, so that it always gets to finish its file.

use std::fs;
use std::thread::available_parallelism;

use perf_regs_init::RING_MIB;
use rustix::mount::{MountFlags, mount_remount};
use rustix::process::Pid;

use crate::processes::{self, command_line};

/// What perf needs to finish, besides room for what is still in its ring buffers.
const SPARE_MIB: u64 = 16;

pub fn has_live_stacks() -> bool {
    fs::read_to_string("/sys/module/perf_regs/parameters/stack")
        .is_ok_and(|mode| mode.trim() == "live")
}

pub struct Recorder {
    pub pid: Pid,
    /// The recorded program, once it has started.
    pub program: Option<Pid>,
    reserve_kib: u64,
}

impl Recorder {
    pub fn new(pid: Pid) -> Self {
        // perf abandons its file on a failed write. So lift tmpfs's limit of half the memory, and
        // watch the memory itself. A root that is ramfs has no limit to lift.
        mount_remount("/", MountFlags::empty(), "size=100%").ok();
        let cpus = available_parallelism().map_or(1, |cpus| cpus.get() as u64);
        Self { pid, program: None, reserve_kib: (cpus * RING_MIB + SPARE_MIB) << 10 }
    }

    /// Looks for the program. Until its `exec` it has perf's command line.
    pub fn find_program(&mut self) {
        let own = command_line(self.pid);
        let mut later = processes::all().filter(|pid| pid.as_raw_pid() > self.pid.as_raw_pid());
        let is_program = |line: Vec<u8>| !own.is_empty() && !line.is_empty() && line != own;
        self.program = later.find(|&pid| is_program(command_line(pid)));
        if self.program.is_some() {
            // Only now, or the program would inherit this shelter from the out-of-memory killer.
            fs::write(format!("/proc/{}/oom_score_adj", self.pid), "-1000").ok();
        }
    }

    /// Whether the program still runs. After it, perf needs some time to finish by itself.
    pub fn is_recording(&self) -> bool {
        self.program.is_some_and(processes::is_running)
    }

    pub fn is_short_of_memory(&self) -> bool {
        let info = fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let available = info.split_whitespace().skip_while(|&word| word != "MemAvailable:").nth(1);
        available.and_then(|kib| kib.parse().ok()).is_some_and(|kib: u64| kib < self.reserve_kib)
    }
}
