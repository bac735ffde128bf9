//! Lets a debugger attach to a guest before its first instruction.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use perf_regs_kernel_build::Target;
use tempfile::TempDir;

use crate::elf::Elf;

/// QEMU's gdb server. Its socket is in a folder that only this user can enter.
pub(crate) struct Server(TempDir);

impl Server {
    pub fn new() -> Result<Self> {
        let mut folder = tempfile::Builder::new();
        folder.prefix("perf-regs-").permissions(Permissions::from_mode(0o700));
        Ok(Self(folder.tempdir().context("cannot make a folder for gdb's socket: check TMPDIR")?))
    }

    fn socket(&self) -> PathBuf {
        self.0.path().join("gdb")
    }

    pub fn add_to(&self, qemu: &mut Command) {
        // In QEMU's options a comma is written twice.
        let socket = self.socket().display().to_string().replace(',', ",,");
        qemu.arg("-chardev").arg(format!("socket,id=gdb,server=on,wait=off,path={socket}"));
        qemu.args(["-gdb", "chardev:gdb", "-S"]);
    }

    /// Prints the command that attaches, once QEMU is there to be attached to.
    pub fn announce(
        &self,
        target: &Target,
        image: &Path,
        mut is_running: impl FnMut() -> bool,
    ) -> Result<()> {
        while !self.socket().exists() {
            if !is_running() {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(20));
        }
        let symbols =
            symbols(target, &image.canonicalize()?).map(|file| file.display().to_string());
        if symbols.is_none() {
            eprintln!("perf-regs: there is no vmlinux beside the image: load it with gdb's `file`");
        }
        let attach = format!("target remote {}", self.socket().display());
        let words = ["gdb-multiarch", "-ex", &attach].into_iter().chain(symbols.as_deref());
        eprintln!("The guest waits for a debugger. Attach with:\n  {}", shlex::try_join(words)?);
        Ok(())
    }
}

/// The kernel's ELF file: the image itself, beside it, or at the top of its build folder.
fn symbols(target: &Target, image: &Path) -> Option<PathBuf> {
    let in_build = Path::new(target.kbuild.image);
    let top = image.ancestors().nth(in_build.iter().count()).filter(|_| image.ends_with(in_build));
    let files = [
        Some(image.to_owned()),
        top.map(|top| top.join("vmlinux")),
        Some(image.with_file_name("vmlinux")),
    ];
    files.into_iter().flatten().find(|file| Elf::read(file).is_ok())
}
