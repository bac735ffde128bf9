//! Why Kconfig hides `CONFIG_PERF_REGS_RUST`. It never says so itself.

use std::path::Path;

use anyhow::{Result, ensure};
use fs_err as fs;

use crate::build::config::Config;
use crate::patch::own_files::HOME;

/// What in `config` hides our option in the patched `tree`, such as "cannot honour CONFIG_KMSAN".
pub fn obstacles(tree: &Path, arch: &str, config: &Config) -> Result<Vec<String>> {
    let read = |file: &str| fs::read_to_string(tree.join(HOME).join(file));
    let (common, own) = (read("Kconfig")?, read(&format!("arch/{arch}/Kconfig"))?);
    let mut obstacles = unmet(&own, "HAVE_PERF_REGS_RUST", config);
    obstacles.extend(unmet(&common, "PERF_REGS_RUST", config));
    // That one only sums up the architecture's.
    obstacles.retain(|it| !it.contains("HAVE_PERF_REGS_RUST"));
    Ok(obstacles)
}

/// Fails if there is an obstacle, and names it.
pub(crate) fn check(tree: &Path, arch: &str, config: &Config) -> Result<()> {
    let obstacles = obstacles(tree, arch, config)?;
    ensure!(
        obstacles.is_empty(),
        "CONFIG_PERF_REGS_RUST {}: change that option, or use --backend stock",
        obstacles.join(", and ")
    );
    Ok(())
}

/// What `config` lacks of the dependencies of `option`. Each of its `depends on` lines joins
/// options with `&&`, or with `||`.
fn unmet(kconfig: &str, option: &str, config: &Config) -> Vec<String> {
    let entry = kconfig.lines().skip_while(|line| line.strip_prefix("config ") != Some(option));
    let entry = entry.take_while(|line| !line.is_empty());
    let lines = entry.filter_map(|line| line.trim().strip_prefix("depends on "));
    let is_on = |name: &str| config.get(name) != "n";
    let complaint = |term: &str| match term.strip_prefix('!') {
        Some(name) => is_on(name).then(|| format!("cannot honour CONFIG_{name}")),
        None => (!term.split(" || ").any(is_on))
            .then(|| format!("needs CONFIG_{}", term.replace(" || ", " or CONFIG_"))),
    };
    lines.flat_map(|line| line.split(" && ")).filter_map(complaint).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_option_in_the_way_is_named() {
        let kconfig = "config A\n\tdepends on !B && !C && D\n\tdepends on E || F\n\n\
                       config AB\n\tdepends on G\n";
        let unmet = |config: &str| unmet(kconfig, "A", &Config::parse(config).unwrap());
        assert_eq!(unmet("CONFIG_D=y\nCONFIG_F=m"), [""; 0]);
        assert_eq!(
            unmet("CONFIG_C=y"),
            ["cannot honour CONFIG_C", "needs CONFIG_D", "needs CONFIG_E or CONFIG_F"]
        );
    }
}
