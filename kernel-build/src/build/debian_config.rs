//! Debian's own kernel config, without the drivers that no guest needs.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::build::config::Config;
use crate::host::cache::Cache;
use crate::source::{Source, archive};
use crate::target::Target;

/// Where drivers, and the boards that select them, have their options.
const DRIVERS: [&str; 3] = ["drivers", "sound", "arch/arm64/Kconfig.platforms"];

/// The parts of `drivers/` that stay: the driver core, and the PMU drivers.
const KEPT: [&str; 2] = ["base", "perf"];

/// The config that Debian builds this series with, and `n` for every driver.
pub(crate) fn config(cache: &Cache, target: &Target, source: &Source) -> Result<Config> {
    let arch = target.kbuild.debian.with_context(|| {
        let known = Target::ALL.iter().filter(|target| target.kbuild.debian.is_some());
        let known: Vec<_> = known.map(|target| target.name).collect();
        format!("--flavor debian is not for {}: use one of {}", target.name, known.join(", "))
    })?;
    let mut config = Config::parse(&archive::config(cache, source.version, arch)?)?;
    let drivers = driver_options(&source.root)?;
    config.turn_off(|name| drivers.contains(name));
    Ok(config)
}

fn driver_options(root: &Path) -> Result<BTreeSet<String>> {
    let is_kept = |path: &Path| KEPT.iter().any(|kept| path == root.join("drivers").join(kept));
    let walk =
        |top| WalkDir::new(root.join(top)).into_iter().filter_entry(|it| !is_kept(it.path()));
    let mut names = BTreeSet::new();
    for entry in DRIVERS.into_iter().flat_map(walk) {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("Kconfig") {
            let text = fs_err::read(entry.path())?;
            let defined = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["config" | "menuconfig", name] => Some(name.to_owned()),
                _ => None,
            };
            names.extend(String::from_utf8_lossy(&text).lines().filter_map(defined));
        }
    }
    Ok(names)
}
