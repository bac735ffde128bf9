//! The guest's processes, as `/proc` lists them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Every process that runs a program, but this one. The oldest is first.
pub fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(|&pid| !pid.is_init() && is_running(pid))
}

/// A kernel thread has no memory map, and neither has a thread that has ended.
pub fn is_running(pid: Pid) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.any(|thread| fs::read_link(thread.path().join("exe")).is_ok())
}

pub fn command_line(pid: Pid) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

pub fn signal_all(signal: Signal) {
    // This is kill(-1), which needs no /proc.
    kill_process_group(Pid::INIT, signal).ok();
}

pub fn signal_all_but(spared: Pid, signal: Signal) {
    for pid in all().filter(|&pid| pid != spared) {
        kill_process(pid, signal).ok();
    }
}
