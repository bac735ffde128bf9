//! The kernel's log.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;

use perf_regs_init::Kind;

use crate::host::Host;

pub struct KernelLog(Option<File>);

impl KernelLog {
    pub fn open() -> Self {
        let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        Self(File::options().read(true).custom_flags(nonblocking).open("/dev/kmsg").ok())
    }

    /// Sends the lines that have come since the last time.
    pub fn send_news(&self, host: &Host) {
        let Some(mut log) = self.0.as_ref() else { return };
        let mut record = [0; 8192];
        loop {
            match log.read(&mut record) {
                // Each read gives one record: `level,number,time,flags;text`.
                Ok(count @ 1..) => {
                    let text =
                        record[..count].splitn(2, |&byte| byte == b';').last().unwrap_or_default();
                    host.send(
                        Kind::Log,
                        text.split(|&byte| byte == b'\n').next().unwrap_or_default(),
                    );
                }
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    host.send(
                        Kind::Log,
                        b"WARNING: the kernel's log overflowed, and lines are lost",
                    );
                }
                _ => return,
            }
        }
    }
}
