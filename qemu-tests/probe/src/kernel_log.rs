//! Notices kernel warnings, so that the case which caused one fails.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

const MARKERS: &[&str] = &["WARNING:", "BUG:", "Oops", "UBSAN:", "Kernel bug", "Unhandled kernel"];
/// `TAINT_DIE` and `TAINT_WARN`.
const TAINTS: u64 = 1 << 7 | 1 << 9;

pub enum KernelLog {
    Messages(File),
    /// For a user who may not read the log. Only the first warning since boot shows.
    Taints(u64),
}

impl KernelLog {
    pub fn open() -> Self {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg");
        match file.and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file)) {
            Ok(file) => Self::Messages(file),
            Err(_) => Self::Taints(taints()),
        }
    }

    /// The first line of the first warning since the last call.
    pub fn warning(&mut self) -> Option<String> {
        match self {
            Self::Messages(file) => {
                let (mut record, mut first) = ([0; 8192], None);
                loop {
                    match file.read(&mut record) {
                        Ok(size @ 1..) => first = first.or_else(|| warning_in(&record[..size])),
                        // The log wrapped, and goes on with its oldest record.
                        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                        _ => return first,
                    }
                }
            }
            Self::Taints(before) => {
                let new = taints() & !*before;
                *before |= new;
                (new != 0).then(|| format!("the kernel's taint word gained {new:#x}: see dmesg"))
            }
        }
    }
}

fn taints() -> u64 {
    let text = fs::read_to_string("/proc/sys/kernel/tainted").unwrap_or_default();
    text.trim().parse().unwrap_or(0) & TAINTS
}

fn warning_in(record: &[u8]) -> Option<String> {
    let record = String::from_utf8_lossy(record);
    let message = record.split_once(';')?.1.lines().next()?;
    MARKERS.iter().any(|marker| message.contains(marker)).then(|| message.to_owned())
}

#[test]
fn a_slow_timer_is_not_a_warning() {
    assert_eq!(warning_in(b"4,310,51,-;hrtimer: interrupt took 4113 ns\n"), None);
    let record = b"4,311,52,-;WARNING: CPU: 0 PID: 31 at a.c:61\n SUBSYSTEM=cpu\n";
    assert_eq!(warning_in(record).as_deref(), Some("WARNING: CPU: 0 PID: 31 at a.c:61"));
}
