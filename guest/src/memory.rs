//! A guest's memory, and the limits that follow from it.

use anyhow::{Result, bail, ensure};
use perf_regs_kernel_build::Target;

/// With less, perf's buffers leave no room for a recording.
const LEAST_MIB: u64 = 128;
/// The initramfs and its unpacked files are in memory at once, and tmpfs takes at most half of it.
const MEMORY_PER_FILE_BYTE: u64 = 4;
/// Our own programs, which may join the user's files later.
const TOOLS_MIB: u64 = 16;

#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub mib: u64,
    target: &'static Target,
}

impl Memory {
    /// `mib`, or the target's usual amount.
    pub fn new(target: &'static Target, mib: Option<u64>) -> Result<Self> {
        let this = Self { mib: mib.unwrap_or(target.machine.memory_mib), target };
        let most = target.machine.max_memory_mib;
        ensure!(this.mib <= most, "--memory is at most {most}M on {}", target.name);
        ensure!(this.mib >= LEAST_MIB, "--memory is at least {LEAST_MIB}M");
        Ok(this)
    }

    /// The most bytes of files that it can be given.
    pub fn room(&self) -> u64 {
        ((self.mib << 20) / MEMORY_PER_FILE_BYTE).min(self.target.machine.max_initramfs_mib << 20)
    }

    /// The same with all the memory that it can have.
    pub fn most_room(&self) -> u64 {
        Self { mib: self.target.machine.max_memory_mib, ..*self }.room()
    }

    /// Fails if no amount of memory would do for files of this size.
    pub fn check_growth(&self, bytes: u64) -> Result<()> {
        if bytes > self.most_room() { self.check_room(bytes) } else { Ok(()) }
    }

    /// Fails if files of this size do not fit, and says how much memory would do.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        if bytes <= self.room() {
            return Ok(());
        }
        let room = format!("this guest has room for {} MiB of files", self.room() >> 20);
        if bytes > self.most_room() {
            let (name, most) = (self.target.name, self.most_room() >> 20);
            bail!("{room}, and no --memory gives {name} room for more than {most}: copy less");
        }
        let mib = bytes.div_ceil(1 << 20);
        let enough = ((mib + TOOLS_MIB) * MEMORY_PER_FILE_BYTE).next_multiple_of(128);
        bail!(
            "{room}, not {mib}: add --memory {}M, or copy less",
            enough.min(self.target.machine.max_memory_mib)
        )
    }

    /// What to do when it has run out: ask for more if there is more, or else `otherwise`.
    pub fn advice(&self, otherwise: &str) -> String {
        match (self.mib * 2).min(self.target.machine.max_memory_mib) {
            more if more > self.mib => format!("try --memory {more}M, or {otherwise}"),
            _ => {
                format!("{} can have no more than {}M, so {otherwise}", self.target.name, self.mib)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_that_is_advised_is_allowed_and_enough() {
        for target in Target::ALL {
            let usual = Memory::new(target, None).unwrap();
            for bytes in [usual.room() + 1, usual.most_room()] {
                let Err(error) = usual.check_room(bytes) else { continue };
                let advised = error.to_string();
                let advised =
                    advised.split_once("add --memory ").and_then(|it| it.1.split_once('M'));
                assert_eq!(advised.is_some(), bytes <= usual.most_room(), "{error}");
                if let Some((mib, _)) = advised {
                    Memory::new(target, mib.parse().ok()).unwrap().check_room(bytes).unwrap();
                }
            }
        }
    }
}
