//! What only the running kernel can tell: its symbols, its modules and its vDSOs.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec;
use alloc::vec::Vec;

use perf_regs_stream::{File as Sent, Message};

use crate::link::Link;
use crate::sys::{self, File};
use crate::tasks;
use crate::text::digits;

/// A bit of [`Sampled`] stands for the addresses that agree in the sixteen bits above this many.
const BLOCK_SHIFT: u32 = 8;
const BLOCKS: usize = 1 << 16;
/// These place the kernel.
const LANDMARKS: [&[u8]; 3] = [b" _text", b" _stext", b" _etext"];

/// The kernel addresses that samples have had, and a few more.
pub struct Sampled(Box<[u8; BLOCKS / 8]>);

impl Sampled {
    pub fn new() -> Self {
        Self(Box::new([0; _]))
    }

    #[inline]
    pub fn add(&mut self, address: u64) {
        let block = (address as usize >> BLOCK_SHIFT) % BLOCKS;
        self.0[block / 8] |= 1 << (block % 8);
    }

    fn has_any(&self, first: u64, last: u64) -> bool {
        let mut blocks = (first >> BLOCK_SHIFT..=last >> BLOCK_SHIFT)
            .take(BLOCKS)
            .map(|it| it as usize % BLOCKS);
        blocks.any(|block| self.0[block / 8] >> (block % 8) & 1 != 0)
    }

    /// Gives `keep` the lines of kallsyms that name a sampled address, and those that end them.
    fn symbols(&self, keep: &mut dyn FnMut(&[u8])) {
        // The lines with the last address, and whether they end a function that was kept.
        let (mut lines, mut start, mut is_end) = (Vec::new(), 0, false);
        let mut add = |line: &[u8]| {
            let mut words = line.split(|&byte| byte == b' ');
            let address = words.next().and_then(|word| digits(word, 16)).unwrap_or(0);
            let is_landmark = LANDMARKS.iter().any(|name| line.ends_with(name));
            if address == 0
                || !(is_landmark || matches!(words.next(), Some(b"t" | b"T" | b"w" | b"W")))
            {
                return;
            }
            if address != start {
                // A module's symbols are in no order, so nothing says where one ends.
                let is_needed =
                    address < start || lines.ends_with(b"]\n") || self.has_any(start, address);
                if is_needed || is_end {
                    keep(&lines);
                }
                lines.clear();
                (start, is_end) = (address, is_needed);
            }
            is_end |= is_landmark;
            lines.extend_from_slice(line);
            lines.push(b'\n');
        };
        sys::for_each_line("/proc/kallsyms", &mut add).ok();
        keep(&lines);
    }
}

/// Sends the kernel's symbols: all, or those that the `sampled` addresses need.
pub fn send_symbols(sampled: Option<&Sampled>, link: &mut Link) {
    let Some(sampled) = sampled else { return send_file("/proc/kallsyms", Sent::Kallsyms, link) };
    let mut send =
        |bytes: &[u8]| link.send_and_wait(&Message::Piece { file: Sent::Kallsyms, bytes });
    sampled.symbols(&mut |lines| {
        if !lines.is_empty() {
            send(lines);
        }
    });
    send(&[]);
}

/// A kernel may be configured without it.
pub fn send_file(path: &str, file: Sent, link: &mut Link) {
    let mut send = |bytes: &[u8]| link.send_and_wait(&Message::Piece { file, bytes });
    if File::open(path.as_bytes()).and_then(|opened| opened.for_each_piece(&mut send)).is_ok() {
        send(&[]);
    }
}

/// The ELF headers of the vDSOs that have been sent. Each ABI has its own.
#[derive(Default)]
pub struct Vdsos(Vec<[u8; 64]>);

impl Vdsos {
    pub const NAME: &[u8] = b"[vdso]";

    pub fn send_own(&mut self, link: &mut Link) {
        let pid = sys::own_pid();
        let mut send = |line: &[u8]| {
            if let Some(([_, start, size, ..], Self::NAME, _)) = tasks::mapping(pid, line) {
                self.send(pid, start, start + size, link);
            }
        };
        sys::for_each_line("/proc/self/maps", &mut send).ok();
    }

    /// Sends a process's, if it is new and the process is still there.
    pub fn send(&mut self, pid: u32, start: u64, end: u64, link: &mut Link) -> Option<()> {
        let (memory, mut header) =
            (File::open(format!("/proc/{pid}/mem").as_bytes()).ok()?, [0; 64]);
        memory
            .read_at(start, &mut header)
            .filter(|()| !self.0.contains(&header) && self.0.len() < 8)?;
        let mut image = vec![0; (end - start).min(256 << 10) as usize];
        memory.read_at(start, &mut image)?;
        self.0.push(header);
        for bytes in [&image[..], &[]] {
            link.send(&Message::Piece { file: Sent::Vdso, bytes });
        }
        Some(())
    }
}
