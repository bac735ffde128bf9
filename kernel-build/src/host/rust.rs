//! The Rust toolchain that cross-compiles, and the crates that it needs from the registry.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use toml_edit::DocumentMut;

use crate::host::cache::{Cache, Work};
use crate::host::files::Files;
use crate::host::process::{command, logged, output, tethered};

/// The workspace's lock file, which pins what is built for guests and kernels too.
pub const LOCK_FILE: &[u8] = include_bytes!("../../../Cargo.lock");

const FIND_RUST: &str = include_str!("../../kbuild/find-rust.sh");

/// A compiler that has the source of its standard library, and so can build for any target.
pub struct Toolchain {
    sysroot: PathBuf,
    /// What `rustc --version` says.
    pub version: String,
}

impl Toolchain {
    /// The first that will do of `$RUSTC`, the one on the path, and Debian's.
    pub fn find() -> Result<&'static Self> {
        Self::at_least("")
    }

    /// The same, among those of `version` or later. A patched tree's `make` runs the same script.
    pub(crate) fn at_least(version: &'static str) -> Result<&'static Self> {
        static FOUND: Mutex<BTreeMap<&str, &Toolchain>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(toolchain) = found.get(version) {
            return Ok(toolchain);
        }
        let sysroot = output(command("sh").args(["-c", FIND_RUST, "find-rust", version]))?;
        let sysroot = PathBuf::from(sysroot.trim());
        let said = output(command(sysroot.join("bin/rustc")).arg("--version"))?;
        let toolchain = Box::leak(Box::new(Self { sysroot, version: said.trim().to_owned() }));
        Ok(found.entry(version).or_insert(toolchain))
    }

    /// The path of one of its programs, such as `rustc`.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.sysroot.join("bin").join(name)
    }

    /// Whether it comes with a compiled standard library for `triple`.
    pub fn has_std(&self, triple: &str) -> bool {
        self.sysroot.join("lib/rustlib").join(triple).join("lib").exists()
    }

    /// Its cargo, in `folder`, deaf to settings that were meant for the host's code.
    pub fn cargo(&self, folder: &Path) -> Command {
        let mut cargo = tethered(self.tool("cargo"), "TERM");
        for name in [
            "RUSTFLAGS",
            "CARGO_ENCODED_RUSTFLAGS",
            "CARGO_TARGET_DIR",
            "MAKEFLAGS",
            "CFLAGS",
            "CC",
        ] {
            cargo.env_remove(name);
        }
        cargo.current_dir(folder).env("RUSTC", self.tool("rustc")).env("RUSTC_BOOTSTRAP", "1");
        cargo
    }
}

/// A program of ours for another machine. It is built from a cut-down copy of the workspace.
pub struct CrossBuild<'a> {
    /// That copy.
    pub workspace: &'a Files,
    /// The package, which has a program of the same name.
    pub package: &'a str,
    /// A profile of the workspace's.
    pub profile: &'a str,
    /// Rust's name for the target.
    pub triple: &'a str,
    /// What the user is told, and about how many crates it takes.
    pub progress: (&'a str, u64),
}

impl CrossBuild<'_> {
    /// Builds it in `work`, with the flags that `adjust` gives to `cargo rustc`, and copies it to
    /// the folder `to`.
    pub fn run(&self, work: &Work, adjust: impl FnOnce(&mut Command), to: &Path) -> Result<()> {
        let Self { workspace, package, profile, triple, progress: (title, crates) } = *self;
        let folder = work.path.join("source");
        workspace.write(&folder)?;
        // Cargo drops from the lock file what this part of the workspace does not use.
        fs_err::write(folder.join("Cargo.lock"), LOCK_FILE)?;

        let mut cargo = Toolchain::find()?.cargo(&folder);
        cargo.args(["rustc", "--target-dir=../target", "--profile", profile, "--target", triple]);
        cargo.args(["--package", package, "--bin", package]);
        adjust(cargo.env("CARGO_TERM_COLOR", "never").stdin(work.lock.try_clone()?));
        logged(cargo, title, crates, &work.path.join("build.log"))?;
        let built = work.path.join("target").join(triple).join(profile).join(package);
        Ok(fs_err::copy(built, to.join(package)).map(drop)?)
    }
}

/// The source and licences of the registry's crate `name`, at the version in the lock file.
pub fn fetch(cache: &Cache, name: &str) -> Result<Files> {
    let lock: DocumentMut = str::from_utf8(LOCK_FILE)?.parse()?;
    let mut packages = lock["package"].as_array_of_tables().into_iter().flatten();
    let version = packages
        .find(|package| package["name"].as_str() == Some(name))
        .and_then(|package| package["version"].as_str())
        .with_context(|| format!("{name} is not in Cargo.lock"))?;

    let entry = cache.entry(&format!("crate-{name}-{version}"), |folder| {
        let manifest = format!(
            "[package]\nname = \"fetch\"\nedition = \"2024\"\n[lib]\npath = \"none.rs\"\n[workspace]\n\
             [dependencies]\n{name} = {{ version = \"={version}\", default-features = false }}\n"
        );
        fs_err::write(folder.join("Cargo.toml"), manifest)?;
        fs_err::write(folder.join("Cargo.lock"), LOCK_FILE)?;
        output(Toolchain::find()?.cargo(folder).args(["vendor", "--quiet", "--respect-source-config"]))
            .with_context(|| format!("cannot fetch the crate {name}: is the network up?"))?;
        Ok(())
    })?;

    let mut files = Files::default();
    files.add_folder("", &entry.join("vendor").join(name))?;
    files
        .0
        .retain(|path, _| path.starts_with("src") || path.to_string_lossy().starts_with("LICENSE"));
    Ok(files)
}
