//! The signals by which a user or a terminal ends a command.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// Whether we were started with `signal` ignored, as `nohup` does. A handler would undo that.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// Those that stop a program and keep its results. As with perf, a script can send SIGINT to a
/// command in the background, for which its shell has that ignored.
pub fn stopping() -> Vec<i32> {
    [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP)).collect()
}

/// Ends this process by a signal that it has caught. A shell ends its script only after such an
/// end.
pub fn end_by(signal: i32) -> anyhow::Result<ExitCode> {
    emulate_default_handler(signal)?;
    Ok((128 + signal as u8).into())
}

/// Starts to catch the signals that would end us. The function that it returns takes a temporary
/// file, which is then removed before such a signal has its usual effect.
pub fn remove_when_ended() -> io::Result<impl FnOnce(PathBuf)> {
    let ending = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|&it| !is_ignored(it));
    let mut signals = Signals::new(ending)?;
    Ok(move |file| {
        thread::spawn(move || {
            for signal in &mut signals {
                fs::remove_file(&file).ok();
                emulate_default_handler(signal).ok();
            }
        });
    })
}
