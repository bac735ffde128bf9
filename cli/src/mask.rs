//! `perf-regs mask`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use perf_regs_kernel_build::nearest;
use perf_regs_uapi::vector::{Kind, Request, Selection};
use perf_regs_uapi::{Arch, ParseMaskError, RegMask};

/// Convert between a register mask and names, and say whether the kernel accepts it
///
/// Exits with 1 for a mask that the kernel would refuse.
#[derive(clap::Args)]
pub struct Args {
    /// A target such as x86_64 or arm64, an alias such as amd64, or aarch32
    arch: String,
    /// A mask such as 0xff0fff, or names such as pc,sp,vg or neon
    #[arg(value_name = "MASK|NAMES", required = true)]
    mask: Vec<String>,
    /// Take the names for vector registers, even where a general one has such a name
    #[arg(long)]
    vector_regs: bool,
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
        let text = self.mask.join(",");
        let vectors = Request::parse(arch, &text);
        if self.vector_regs || (arch.parse_mask(&text).is_err() && vectors.is_ok()) {
            return describe(arch, &vectors.map_err(|error| anyhow!("{error}"))?);
        }
        let mask = parse(arch, &text)?;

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

/// Prints the masks and the widths that `perf_event_attr` needs.
fn describe(arch: &Arch, request: &Request) -> Result<ExitCode> {
    let mut out = stdout();
    let lists = [("vectors:   ", Kind::Vector), ("predicates:", Kind::Predicate)];
    let (mut is_fixed, mut names) = (true, Vec::new());
    for (title, kind) in lists.into_iter().filter(|it| !request.of(it.1).mask.is_empty()) {
        match request.of(kind) {
            Selection { mask, words: 0 } => {
                writeln!(out, "{title} {mask}, as long as the CPU has them")?
            }
            Selection { mask, words } => writeln!(out, "{title} {mask}, of {words} words each")?,
        }
        is_fixed &= request.of(kind).words != 0;
        names.extend(
            request.of(kind).mask.iter().map(|it| request.name(arch, kind, it).to_string()),
        );
    }
    writeln!(out, "registers:  {}", names.join(","))?;
    if is_fixed {
        writeln!(out, "block:      {} bytes, with its four counts", 8 * request.block_words())?;
    }
    Ok(ExitCode::SUCCESS)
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
