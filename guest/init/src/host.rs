//! The line to the host.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use perf_regs_init::{Decoder, Encoder, Kind, Label, PIECE};

pub struct Host {
    /// Without a virtio port we write to the console, which is far slower and only goes one way.
    port: Option<File>,
    encoder: Mutex<Encoder>,
}

impl Host {
    pub fn connect() -> &'static Self {
        let port = open_port();
        if port.is_none() {
            // Keep the kernel from printing into the middle of a message. A panic overrides this.
            fs::write("/proc/sys/kernel/printk", "1").ok();
        }
        Box::leak(Box::new(Self { port, encoder: Mutex::default() }))
    }

    /// Whether its messages can reach us.
    pub fn is_audible(&self) -> bool {
        self.port.is_some()
    }

    /// Its messages, as they come.
    pub fn messages(&self) -> impl Iterator<Item = (Label, Vec<u8>)> {
        let mut decoder = Decoder::default();
        let lines = self.port.iter().flat_map(|port| BufReader::new(port).lines());
        lines.map_while(move |line| decoder.decode(&line.ok()?).ok())
    }

    pub fn send(&self, label: impl Into<Label>, bytes: &[u8]) {
        let Ok(mut encoder) = self.encoder.lock() else { return };
        let line = encoder.line(label, bytes);
        // There is nobody else to tell of a failure, and the host notices a missing number.
        match self.port.as_ref() {
            Some(mut port) => port.write_all(line.as_bytes()).ok(),
            None => io::stdout().write_all(line.as_bytes()).ok(),
        };
    }

    /// Sends all of `source`, piece by piece, and gives each piece to `also`.
    pub fn pump(
        &self,
        kind: Kind,
        mut source: impl Read,
        mut also: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let mut buffer = vec![0; PIECE];
        while let count @ 1.. = source.read(&mut buffer)? {
            self.send(kind, &buffer[..count]);
            also(&buffer[..count]);
        }
        Ok(())
    }
}

fn open_port() -> Option<File> {
    let has_driver = Path::new("/sys/bus/virtio/drivers/virtio_console/virtio0").exists();
    // The driver learns of its ports a little after it has started.
    for _ in 0..if has_driver { 1000 } else { 0 } {
        match File::options().read(true).write(true).open("/dev/vport0p1") {
            Ok(port) => return Some(port),
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }
    None
}
