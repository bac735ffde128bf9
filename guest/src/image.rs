//! Whether a user's file is a kernel that a target can boot.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use perf_regs_kernel_build::Target;
use perf_regs_kernel_build::target::Signature;

use crate::GuestError;
use crate::elf::Elf;

/// How wrapped kernels start, whose target only a boot can show: gzip, U-Boot's and EFI's formats.
const WRAPPERS: [&[u8]; 3] = [b"\x1f\x8b", b"\x27\x05\x19\x56", b"MZ"];

/// Fails as a boot would, only sooner, if `path` is no kernel or is another target's.
pub(crate) fn check(path: &Path, target: &Target) -> Result<()> {
    let Some(fault) = fault(path, target)? else { return Ok(()) };
    let cause = format!(
        "the kernel did not boot: {} {fault}. Give --image this target's {}, or leave it out",
        path.display(),
        target.kbuild.image,
    );
    Err(GuestError::new(cause).into())
}

fn fault(path: &Path, target: &Target) -> Result<Option<String>> {
    let mut start = Vec::new();
    fs_err::File::open(path)?.take(0x400).read_to_end(&mut start)?;
    let has =
        |offset, magic: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(magic));

    let matches = |part: &Signature| match *part {
        Signature::Bytes(offset, magic) => has(offset, magic),
        Signature::Bits { offset, mask, value } => {
            start.get(offset).is_some_and(|it| it & mask == value)
        }
    };
    let is_signed =
        |it: &&Target| !it.kbuild.signature.is_empty() && it.kbuild.signature.iter().all(matches);

    let home = if let Some(home) = Target::ALL.iter().find(is_signed) {
        home.name
    } else if let Ok(elf) = Elf::read(path) {
        if elf.interpreter.is_some() {
            return Ok(Some("is a program, not a kernel".to_owned()));
        }
        // A 64-bit kernel may come in a 32-bit ELF file, so the class tells nothing.
        let cpu = |target: &Target| (target.native().elf.machine, target.native().elf.endian);
        let mut targets = [target].into_iter().chain(Target::ALL);
        targets
            .find(|it| cpu(it) == (elf.kind.machine, elf.kind.endian))
            .map_or("another CPU", |it| it.name)
    } else if WRAPPERS.iter().any(|magic| has(0, magic)) {
        return Ok(None);
    } else {
        return Ok(Some("is not a kernel image".to_owned()));
    };
    Ok((home != target.name).then(|| format!("is for {home}, not {}", target.name)))
}
