//! `perf-regs mask`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use perf_regs_kernel_build::nearest;
use perf_regs_uapi::{Arch, ParseMaskError, RegMask};

/// Convert between a register mask and names, and say whether the kernel accepts it
///
/// Exits with 1 for a mask that the kernel would refuse.
#[derive(clap::Args)]
pub struct Args {
    /// A target such as x86_64 or arm64, an alias such as amd64, or aarch32
    arch: String,
    /// A mask such as 0xff0fff, or names such as pc,sp,vg
    #[arg(value_name = "MASK|NAMES", required = true)]
    mask: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let arch = Arch::from_name(&self.arch).ok_or_else(|| {
            let nearest = nearest(&self.arch, Arch::ALL.iter().flat_map(|arch| arch.spellings()));
            anyhow!(
                "unknown architecture `{}`: did you mean `{}`?",
                self.arch,
                nearest.unwrap_or_default()
            )
        })?;
        let mask = parse(arch, &self.mask.join(","))?;

        let mut out = stdout();
        writeln!(out, "mask:      {mask}")?;
        writeln!(out, "registers: {}", arch.names(mask))?;
        let refusals: Vec<_> = arch.refusals(mask).collect();
        for refusal in &refusals {
            writeln!(out, "refused:   {refusal} (EINVAL)")?;
        }
        if refusals.is_empty() {
            writeln!(out, "dump:      {} bytes, with the ABI word", 8 * (1 + mask.len()))?;
        }
        let extended = mask & arch.extended;
        if !extended.is_empty() {
            writeln!(out, "extended:  {} only with {}", arch.names(extended), arch.extended_needs)?;
        }
        Ok(crate::verdict(refusals.is_empty()))
    }
}

fn parse(arch: &Arch, text: &str) -> Result<RegMask> {
    arch.parse_mask(text).map_err(|error| match error {
        ParseMaskError::UnknownRegister(name)
            if name.chars().all(|c| c.is_ascii_hexdigit()) && name.len() > 3 =>
        {
            anyhow!("{error}: a hexadecimal mask starts with 0x, as in 0x{name}")
        }
        ParseMaskError::UnknownRegister(name) => {
            let names = arch.registers.iter().map(|register| register.name);
            let spellings =
                names.chain(arch.registers.iter().flat_map(|register| register.spellings()));
            anyhow!(
                "{error} on {}: did you mean `{}`?",
                arch.name,
                nearest(name, spellings).unwrap_or_default()
            )
        }
        _ => anyhow!("{error}"),
    })
}
