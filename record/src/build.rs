//! Builds the recorder, from source that is embedded here.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use perf_regs_kernel_build::files::Files;
use perf_regs_kernel_build::rust::{CrossBuild, LOCK_FILE, Toolchain};
use perf_regs_kernel_build::{Cache, Target, tools};
use perf_regs_uapi::Endian::{self, Big, Little};
use toml_edit::{Array, DocumentMut, value};

static SOURCES: [(&str, Dir); 2] = [
    ("recorder", include_dir!("$CARGO_MANIFEST_DIR/../recorder")),
    ("uapi", include_dir!("$CARGO_MANIFEST_DIR/../uapi")),
];
const MANIFEST: &str = include_str!("../../Cargo.toml");
const PACKAGE: &str = "perf-regs-recorder";
const RUSTFLAGS: &str = "--cfg=freestanding -Crelocation-model=static -Cforce-unwind-tables=no";
const LINK_FLAGS: &str = "-Clinker-flavor=ld -Clink-arg=-static -Clink-arg=--entry=_start \
    -Clink-arg=--build-id -Clink-arg=-znoseparate-code -Clink-arg=-znorelro";

/// The recorder for one kind of CPU, from the oldest of that kind on.
#[derive(Debug)]
pub struct Build {
    /// A target's name, if one has this CPU.
    pub name: &'static str,
    /// What `uname -m` says there. A `*` at the end stands for anything.
    machines: &'static [&'static str],
    endian: Endian,
    triple: &'static str,
    /// The GNU toolchain whose linker it takes.
    toolchain: &'static str,
    flags: &'static str,
}

const MIPS32: &str = "-Ctarget-cpu=mips32 -Ctarget-feature=-mips32r2,+soft-float,+noabicalls";

/// A name, the machines, the byte order, Rust's triple, the toolchain and more flags.
macro_rules! builds {
    ($($name:literal $machines:tt $endian:ident $triple:literal $toolchain:literal $flags:expr;)+) => {
        &[$(Build {
            name: $name,
            machines: &$machines,
            endian: $endian,
            triple: $triple,
            toolchain: $toolchain,
            flags: $flags,
        }),+]
    };
}

impl Build {
    /// Every kind.
    pub const ALL: &[Self] = builds! {
        "x86_64" ["x86_64"] Little "x86_64-unknown-none" "x86_64-linux-gnu" "-Ccode-model=small";
        "i386" ["x86", "i*"] Little "i586-unknown-linux-gnu" "i686-linux-gnu" "";
        "arm64" ["aarch64", "arm64"] Little "aarch64-unknown-none-softfloat" "aarch64-linux-gnu" "";
        "mips64el" ["mips64"] Little "mips64el-unknown-linux-gnuabi64" "mips64el-linux-gnuabi64"
            "-Ctarget-cpu=mips64 -Ctarget-feature=-mips64r2,-xgot,+soft-float,+noabicalls";
        "mips64eb" ["mips64"] Big "mips64-unknown-linux-gnuabi64" "mips64el-linux-gnuabi64"
            "-Ctarget-cpu=mips64 -Ctarget-feature=-mips64r2,-xgot,+soft-float,+noabicalls \
             -Clink-arg=-EB -Clink-arg=-melf64btsmip";
        "mips" ["mips"] Big "mips-unknown-linux-gnu" "mips-linux-gnu" MIPS32;
        "mipsel" ["mips", "mipsel"] Little "mipsel-unknown-linux-gnu" "mipsel-linux-gnu" MIPS32;
        "riscv64" ["riscv64"] Little "riscv64imac-unknown-none-elf" "riscv64-linux-gnu" "";
        "arm" ["arm*"] Little "armv5te-unknown-linux-gnueabi" "arm-linux-gnueabihf" "";
        "ppc64le" ["ppc64le", "powerpc64"] Little "powerpc64le-unknown-linux-gnu" "powerpc64le-linux-gnu"
            "-Ctarget-feature=-altivec,-vsx,-hard-float";
        "s390x" ["s390x"] Big "s390x-unknown-none-softfloat" "s390x-linux-gnu" "";
    };

    /// By its name, by any name of its target, or `host` for this machine's.
    pub fn named(name: &str) -> Result<&'static Self> {
        let find =
            |name: &str| Self::ALL.iter().find(|it| it.name.eq_ignore_ascii_case(name.trim()));
        if name.trim().eq_ignore_ascii_case("host") {
            return Self::for_machine(std::env::consts::ARCH, Endian::NATIVE);
        }
        match find(name) {
            Some(build) => Ok(build),
            None => find(Target::named(name)?.name).context("that target has no recorder"),
        }
    }

    /// For a kernel whose `uname -m` is `machine`.
    pub(crate) fn for_machine(machine: &str, endian: Endian) -> Result<&'static Self> {
        let fits = |name: &&str| {
            name.strip_suffix('*').map_or(*name == machine, |it| machine.starts_with(it))
        };
        let found = Self::ALL.iter().find(|it| it.endian == endian && it.machines.iter().any(fits));
        found.with_context(|| {
            let order = if endian == Big { "big" } else { "little" };
            let names: Vec<_> = Self::ALL.iter().map(|build| build.name).collect();
            format!(
                "there is no recorder for {order}-endian {machine:?}, only for {}",
                names.join(", ")
            )
        })
    }

    /// The static program, from the cache if it is there.
    pub fn program(&self, cache: &Cache) -> Result<PathBuf> {
        let Self { name, triple, toolchain, flags, .. } = *self;
        let (files, rust) = (workspace()?, Toolchain::find()?);
        let flags = format!("{RUSTFLAGS} -Clinker={toolchain}-ld {flags}");
        let key = files
            .key()
            .with(&rust.version)
            .with(triple)
            .with(&flags)
            .with(LINK_FLAGS)
            .with(LOCK_FILE)
            .finish();
        let entry = cache.entry(&format!("recorder-{name}-{key}"), |entry| {
            ensure!(
                tools::on_path(format!("{toolchain}-ld")).is_some(),
                "the recorder for {name} needs {toolchain}-ld: run `apt-get install binutils-{}`",
                toolchain.replace('_', "-")
            );
            let progress = (&*format!("Building the recorder for {name}"), 11);
            let build = CrossBuild {
                workspace: &files,
                package: PACKAGE,
                profile: "recorder",
                triple,
                progress,
            };
            let adjust = |cargo: &mut Command| {
                cargo
                    .args(["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"]);
                cargo.arg("--").args(LINK_FLAGS.split_whitespace()).env("RUSTFLAGS", &flags);
            };
            build.run(&cache.work(&format!("recorder-{name}"))?, adjust, entry)
        })?;
        Ok(entry.join(PACKAGE))
    }
}

/// The project's workspace, cut down to the recorder.
fn workspace() -> Result<Files> {
    let mut manifest: DocumentMut = MANIFEST.parse()?;
    manifest["workspace"]["members"] = value(Array::from_iter(["recorder"]));
    let mut files = Files::default();
    files.add("Cargo.toml", manifest.to_string().into_bytes());
    SOURCES.iter().for_each(|(to, folder)| files.add_embedded(to, folder));
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_and_every_usual_machine_has_its_recorder() {
        for target in Target::ALL {
            assert_eq!(Build::named(target.name).unwrap().endian, target.native().elf.endian);
        }
        for (machine, endian, name) in [
            ("mips", Big, "mips"),
            ("mips", Little, "mipsel"),
            ("mips64", Big, "mips64eb"),
            ("armv5tejl", Little, "arm"),
            ("armv8l", Little, "arm"),
            ("i686", Little, "i386"),
        ] {
            assert_eq!(Build::for_machine(machine, endian).unwrap().name, name);
        }
        assert!(Build::for_machine("armv7b", Big).is_err());
    }
}
