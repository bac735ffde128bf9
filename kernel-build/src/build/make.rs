//! The kernel's own `make`, in a work folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use fs_err as fs;

use crate::build::config::{Config, Flavor};
use crate::build::obstacles;
use crate::build::tools::kernel_toolchain;
use crate::host::cache::Work;
use crate::host::process::{logged, tethered};
use crate::source::stamps::made_by;
use crate::target::Target;

/// The output folder. Directly inside the source, Kbuild uses only relative paths.
pub(crate) const OUTPUT: &str = ".build";

/// Exists while `make` runs, and afterwards if it did not succeed.
const UNFINISHED: &str = ".unfinished";

/// About how many more objects Debian's config compiles than ours, for the estimate.
const DEBIAN_OBJECTS: u64 = 1000;

/// A `make` for `target` in `work`, which sees nothing of our environment but the path.
pub(crate) fn command(work: &Work, target: &Target) -> Result<Command> {
    let awkward = |c: char| c.is_whitespace() || ":#$%'\"".contains(c);
    ensure!(
        !work.path.to_string_lossy().contains(awkward),
        "the kernel's make cannot work in {}: set PERF_REGS_CACHE to a path without spaces or any of :#$%'\"",
        work.path.display()
    );
    let mut make = tethered("make", "TERM");
    make.env_clear().envs(std::env::vars_os().filter(|(name, _)| {
        ["PATH", "HOME", "TMPDIR", "RUSTUP_HOME", "LIBCLANG_PATH"].iter().any(|kept| name == kept)
    }));
    make.envs([
        ("KBUILD_BUILD_USER", "perf-regs"),
        ("KBUILD_BUILD_HOST", "perf-regs"),
        ("LC_ALL", "C"),
    ]);
    make.current_dir(&work.path).stdin(work.lock.try_clone()?);
    make.arg(format!("-j{}", std::thread::available_parallelism()?));
    make.arg(format!("ARCH={}", target.kbuild.arch));
    make.arg(format!("CROSS_COMPILE={}", target.native().tool("")));
    Ok(make)
}

/// A kernel's work folder.
pub(crate) struct BuildFolder {
    pub work: Work,
    pub target: &'static Target,
    pub flavor: Option<Flavor>,
}

impl BuildFolder {
    pub fn output(&self) -> PathBuf {
        self.work.path.join(OUTPUT)
    }

    pub fn log(&self) -> PathBuf {
        self.work.path.join("build.log")
    }

    fn make(&self) -> Result<Command> {
        let mut make = command(&self.work, self.target)?;
        make.arg(format!("O={OUTPUT}")).args(self.target.kbuild.variables);
        make.arg(format!("RUSTC={}", kernel_toolchain(self.target)?.tool("rustc").display()));
        make.args((self.flavor == Some(Flavor::Llvm)).then_some("LLVM=1"));
        Ok(make)
    }

    /// Makes the config: `ours` on top of `base`, or else with everything else off, and then
    /// `extra` with Kconfig's defaults.
    pub fn configure(&self, base: Option<Config>, ours: &Config, extra: &Config) -> Result<()> {
        let dot_config = self.output().join(".config");
        let kconfig = |goal: &[&str]| -> Result<Config> {
            crate::host::process::output(self.make()?.arg("--silent").args(goal))?;
            Config::read(&dot_config)
        };
        let goal = if base.is_some() { "alldefconfig" } else { "allnoconfig" };
        let mut wanted = base.map_or_else(|| self.tiny_config(), Ok)?;
        wanted.extend(ours);
        crate::host::files::replace(
            &self.output().join("wanted.config"),
            wanted.to_string().as_bytes(),
        )?;
        let mut config = kconfig(&["KCONFIG_ALLCONFIG=wanted.config", goal])?;
        ours.check_taken(&config)?;

        config.extend(extra);
        fs::write(&dot_config, config.to_string())?;
        let config = kconfig(&["olddefconfig"])?;
        if extra.get("PERF_REGS_RUST") == "y" && config.get("PERF_REGS_RUST") != "y" {
            obstacles::check(&self.work.path, self.target.kbuild.folder, &config)?;
        }
        extra.check_taken(&config)
    }

    fn tiny_config(&self) -> Result<Config> {
        let mut tiny = Config::default();
        for fragment in ["tiny-base.config", "tiny.config"] {
            tiny.extend(&Config::read(&self.work.path.join("kernel/configs").join(fragment))?);
        }
        Ok(tiny)
    }

    /// Runs `make` with `arguments`.
    pub fn build(&self, what: &str, arguments: &[&str]) -> Result<()> {
        let unfinished = self.work.path.join(UNFINISHED);
        let built = self.survey(unfinished.exists())?;
        fs::write(&unfinished, "")?;
        let mut make = self.make()?;
        make.args(arguments);
        // Archives, generated files and the final links add about half to the objects.
        let more = if self.flavor == Some(Flavor::Debian) { DEBIAN_OBJECTS } else { 0 };
        let lines = (self.target.kbuild.objects + more).saturating_sub(built) * 3 / 2 + 40;
        logged(make, what, lines, &self.log())?;
        Ok(fs::remove_file(unfinished)?)
    }

    /// Counts the objects that exist. After a kill or a full disk, it also has `make` redo the
    /// files that may be cut short: Kbuild writes a file's `.cmd` last, and remakes a file that has
    /// none.
    fn survey(&self, distrust: bool) -> Result<u64> {
        let mut objects = 0;
        for entry in walkdir::WalkDir::new(self.output()) {
            let entry = entry?;
            let Some(made) = made_by(entry.path()) else { continue };
            let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
            if distrust
                && (modified(&made) > modified(entry.path())
                    || !fs::read(entry.path())?.ends_with(b"\n"))
            {
                fs::remove_file(entry.path())?;
            } else if made.extension().is_some_and(|extension| extension == "o") {
                objects += 1;
            }
        }
        Ok(objects)
    }
}
