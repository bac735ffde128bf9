//! Compiles a workload for each user ABI, for the probe to embed.
//!
//! `PERF_REGS_ABIS` lists them with their compilers, as in
//! `x86-64=x86_64-linux-gnu-gcc;i386=i686-linux-gnu-gcc`. Without it there is one, for the ABI of
//! the probe itself.
//!
//! An ABI's assembly is `workload/NUMBERING.S`, where `NUMBERING` is the name of its register
//! numbering. `NUMBERING.flags` may have more flags for the compiler.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use perf_regs_uapi::UserAbi;

const FLAGS: &str = "-O2 -Wall -Wextra -Werror -ffreestanding -fno-pic -fno-stack-protector \
                     -static -no-pie -nostdlib -s -Wl,--entry=_start,--fatal-warnings";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=workload");
    println!("cargo::rerun-if-env-changed=PERF_REGS_ABIS");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // To Rust, MIPS release 6 is an architecture of its own.
    let arch = env::var("CARGO_CFG_TARGET_ARCH")?.replace("32r6", "").replace("r6", "");
    let own = UserAbi::ALL.iter().find(|abi| abi.rust_arch == Some(&arch)).map(|abi| abi.name);
    println!("cargo::rustc-env=PERF_REGS_READER={}", own.unwrap_or(&arch));

    let mut compilers = Vec::new();
    let list = env::var("PERF_REGS_ABIS").unwrap_or_default();
    for entry in list.split_terminator(';') {
        let malformed = || format!("PERF_REGS_ABIS: `{entry}` is not ABI=COMPILER");
        let (name, command) = entry.split_once('=').ok_or_else(malformed)?;
        let mut words = command.split_whitespace();
        let mut build = cc::Build::new();
        build.no_default_flags(true).compiler(words.next().ok_or_else(malformed)?).flags(words);
        compilers.push((name, build));
    }
    if compilers.is_empty() {
        compilers.extend(own.map(|name| (name, cc::Build::new())));
    }

    // The LBR cases have a workload of their own, for x86 and only in the probe's ABI.
    fs::write(out.join("lbr"), "")?;
    let mut table = String::new();
    for (name, build) in compilers {
        let image = out.join(name);
        compile(name, &build, &image, |numbering| vec!["main.c".into(), format!("{numbering}.S")])?;
        if Some(name) == own && arch.starts_with("x86") {
            compile(name, &build, &out.join("lbr"), |_| vec!["lbr.S".into()])?;
        }
        write!(table, "({name:?}, include_bytes!({image:?})),")?;
    }
    Ok(fs::write(out.join("images.rs"), format!("&[{table}]"))?)
}

fn compile(
    name: &str,
    build: &cc::Build,
    image: &Path,
    sources: fn(&str) -> Vec<String>,
) -> Result<(), Box<dyn Error>> {
    let Some((index, abi)) = UserAbi::ALL.iter().enumerate().find(|(_, abi)| abi.name == name)
    else {
        let known: Vec<_> = UserAbi::ALL.iter().map(|abi| abi.name).collect();
        return Err(
            format!("PERF_REGS_ABIS: no ABI `{name}`; use one of {}", known.join(", ")).into()
        );
    };
    // Each ABI has addresses of its own, so a pc tells which side of an exec a sample is from.
    let base = 0x1000_0000 + index * 0x100_0000;
    let mut command = build.try_get_compiler()?.to_command();
    let numbering = abi.registers.name;
    let flags = fs::read_to_string(format!("workload/{numbering}.flags")).unwrap_or_default();
    command.args(FLAGS.split_whitespace()).args(flags.split_whitespace());
    command.arg(format!("-Wl,-Ttext-segment={base:#x}")).arg("-o").arg(image);
    command.args(sources(numbering).iter().map(|source| Path::new("workload").join(source)));
    // Armv5 has no atomic instructions, and gets them from there.
    match command.arg("-lgcc").status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("the {name} workload did not compile ({status})").into()),
        Err(error) => {
            let compiler = command.get_program().display();
            Err(format!("cannot run {compiler} for the {name} workload: {error}").into())
        }
    }
}
