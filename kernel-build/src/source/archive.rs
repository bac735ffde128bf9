//! Kernel tarballs and configs from Debian's archive.
//!
//! A private apt, with the machine's mirror but its own lists, checks the archive's signature and
//! each file's hash. The machine's own apt set-up is only read. The tarball is that of the source
//! package, because the archive keeps those after it has dropped a series' `linux-source` package.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use fs_err as fs;

use super::version::{Release, Version, numbers};
use crate::host::cache::{Cache, Work};
use crate::host::need::{self, file, program};
use crate::host::process::{command, output, tethered};

/// The keys with which Debian signs its archive.
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

const SUITES: [&str; 4] = ["bookworm", "bookworm-backports", "trixie", "trixie-backports"];

/// The mirror answered, and has no such kernel.
#[derive(Debug, thiserror::Error)]
#[error(
    "Debian's mirror does not have Linux {wanted}, but has {offered}: \
     for any other, give its source with --kernel-src"
)]
pub struct NotInArchive {
    wanted: Release,
    offered: String,
}

/// The oldest and the newest sublevel of `version` that the mirror has now.
pub fn oldest_and_newest(cache: &Cache, version: &'static Version) -> Result<[Release; 2]> {
    let offers = Apt::update(cache, None)?.offers()?;
    let sublevels = offers.matching(version.into())?;
    let release = |(sublevel, _): (u32, _)| Release { version, sublevel: Some(sublevel) };
    Ok([sublevels[0], sublevels[sublevels.len() - 1]].map(release))
}

/// The tarball of `release`. For a series it is the sublevel that was newest when it was fetched.
pub(crate) fn tarball(cache: &Cache, release: Release) -> Result<PathBuf> {
    let entry = cache.entry(&format!("tarball-{release}"), |folder| {
        let apt = Apt::update(cache, None)?;
        let mut offers = apt.offers()?;
        loop {
            let (_, package) = offers.matching(release)?.pop().context("no sublevel")?;
            let package = package.to_owned();
            eprintln!("Downloading Debian's source package linux {package}: about 160 MB");
            let mut get = apt.tool("apt-get");
            get.args(["source", "--download-only", "--tar-only", "--only-source"]);
            match output(get.arg(format!("linux={package}")).current_dir(folder)) {
                // A mirror can list a file that it does not have.
                Err(error) if format!("{error:#}").contains("  404  ") => {
                    eprintln!("The mirror lists that package, but does not have it");
                    offers.0.retain(|_, listed| *listed != package);
                }
                fetched => {
                    let advice =
                        "cannot download it: try again, or give its source with --kernel-src";
                    return fetched.context(advice).map(drop);
                }
            }
        }
    })?;
    for file in fs::read_dir(&entry)? {
        let file = file?.path();
        if file.to_string_lossy().ends_with(".orig.tar.xz") {
            return Ok(file);
        }
    }
    bail!("{} has no kernel tarball: remove that folder, or use --kernel-src", entry.display())
}

/// The text of Debian's config of `version`, for the architecture that Debian calls `arch`.
pub(crate) fn config(cache: &Cache, version: &Version, arch: &str) -> Result<String> {
    let package = format!("linux-config-{}", version.name);
    let entry = cache.entry(&format!("{package}-{arch}"), |folder| {
        let apt = Apt::update(cache, Some(arch))?;
        output(apt.tool("apt-get").args(["download", &package]).current_dir(folder)).with_context(
            || format!("cannot download Debian's {package}: choose another --kernel-version"),
        )?;
        let deb = fs::read_dir(folder)?.next().context("apt downloaded nothing")??.path();
        output(command("dpkg-deb").arg("--extract").arg(deb).arg(folder)).map(drop)
    })?;
    let packed = fs::read(entry.join(format!("usr/src/{package}/config.{arch}_none_{arch}.xz")))?;
    Ok(std::io::read_to_string(lzma_rust2::XzReader::new(&packed[..], true))?)
}

/// An apt whose lists are in a work folder of the cache.
struct Apt {
    work: Work,
    /// Debian's name for the architecture whose packages it lists. Without one, it lists sources.
    arch: Option<String>,
}

impl Apt {
    fn update(cache: &Cache, arch: Option<&str>) -> Result<Self> {
        need::require(&[
            program("apt-get", "apt"),
            file(Path::new(KEYRING), "debian-archive-keyring"),
            program("setpriv", "util-linux"),
            program("xz", "xz-utils"),
        ])?;
        let work = cache.work(&arch.map_or("apt".to_owned(), |arch| format!("apt-{arch}")))?;
        let (apt, mirror) = (Self { work, arch: arch.map(str::to_owned) }, mirror()?);
        let folder = &apt.work.path;
        for empty in ["lists/partial", "cache/archives/partial", "none"] {
            fs::create_dir_all(folder.join(empty))?;
        }
        let kind = if arch.is_some() { "deb" } else { "deb-src" };
        let line = |suite| format!("{kind} [signed-by={KEYRING}] {mirror} {suite} main\n");
        fs::write(folder.join("sources.list"), SUITES.map(line).concat())?;
        // The machine's hooks would act on the machine's lists. Only a file can clear a list.
        let hooks = ["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"];
        let cleared = hooks.map(|hook| format!("#clear APT::Update::{hook};\n"));
        fs::write(folder.join("apt.conf"), cleared.concat())?;

        eprintln!("Asking {mirror} which kernels it has");
        // By default apt only warns of a suite that it cannot reach, whose kernels would seem gone.
        output(apt.tool("apt-get").args(["update", "--error-on=any"])).with_context(|| {
            format!("cannot read {mirror}: check the network, or give a source with --kernel-src")
        })?;
        Ok(apt)
    }

    fn tool(&self, name: &str) -> Command {
        let mut tool = tethered(name, "TERM");
        tool.args(["-qq", "--config-file"]).arg(self.work.path.join("apt.conf"));
        for (option, path) in [
            ("Dir::Etc::sourcelist", "sources.list"),
            ("Dir::Etc::sourceparts", "none"),
            ("Dir::State::lists", "lists"),
            ("Dir::State::status", "/dev/null"),
            ("Dir::Cache", "cache"),
        ] {
            tool.arg("--option").arg(format!("{option}={}", self.work.path.join(path).display()));
        }
        if let Some(arch) = &self.arch {
            tool.arg(format!("--option=APT::Architecture={arch}"));
            tool.arg(format!("--option=APT::Architectures={arch}"));
        }
        tool
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers::parse(&output(self.tool("apt-cache").args(["madison", "linux"]))?))
    }
}

/// Where the machine gets the packages of its own Debian release.
fn mirror() -> Result<String> {
    let system = fs::read_to_string("/etc/os-release")?;
    let release = system.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let mut list = command("apt-get");
    list.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main"]);
    let mirrors = output(list.arg(format!("Release: {}", release.unwrap_or_default())))?;
    let first = mirrors.lines().next().map(str::to_owned);
    first.context("apt has no Debian mirror here: give the kernel's source with --kernel-src")
}

/// Debian's version of the source package, by series and sublevel.
struct Offers(BTreeMap<([u32; 2], u32), String>);

impl Offers {
    /// Reads lines such as `linux | 6.18.15-1~bpo13+1 | ...`, and leaves out release candidates.
    fn parse(listing: &str) -> Self {
        let offer = |line: &str| {
            let package = line.split('|').nth(1)?.trim();
            let key = match numbers(package.split('-').next()?)?[..] {
                [major, minor] => ([major, minor], 0),
                [major, minor, sublevel] => ([major, minor], sublevel),
                _ => return None,
            };
            Some((key, package.to_owned()))
        };
        Self(listing.lines().filter_map(offer).collect())
    }

    /// The sublevels that `wanted` stands for, oldest first. There is at least one.
    fn matching(&self, wanted: Release) -> Result<Vec<(u32, &str)>, NotInArchive> {
        let in_series = |series: &[u32]| numbers(wanted.version.name).as_deref() == Some(series);
        let series = self.0.iter().filter(|((series, _), _)| in_series(series));
        let all: Vec<_> = series.map(|((_, sublevel), it)| (*sublevel, it.as_str())).collect();
        let mut found = all.clone();
        found.retain(|&(sublevel, _)| wanted.sublevel.is_none_or(|it| it == sublevel));
        if !found.is_empty() {
            return Ok(found);
        }
        let mut offered: Vec<_> = if all.is_empty() {
            let names = self.0.keys().map(|([major, minor], _)| format!("{major}.{minor}"));
            names.filter(|name| name.parse::<Release>().is_ok()).collect()
        } else {
            all.iter().map(|(sublevel, _)| format!("{}.{sublevel}", wanted.version.name)).collect()
        };
        offered.dedup();
        Err(NotInArchive { wanted, offered: offered.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sublevels_are_ordered_as_numbers_and_a_missing_one_names_the_others() {
        let packages =
            ["6.12.107-1", "6.12.8-1", "6.1.176-1", "6.5.10-1~bpo12+1", "7.3~rc7-1~exp1", "7.2-1"];
        let offers = Offers::parse(&packages.map(|it| format!(" linux | {it} | main\n")).concat());
        let ask = |name: &str| offers.matching(name.parse().unwrap()).map_err(|it| it.to_string());

        assert_eq!(ask("6.12").unwrap(), [(8, "6.12.8-1"), (107, "6.12.107-1")]);
        assert_eq!(ask("6.12.8").unwrap(), [(8, "6.12.8-1")]);
        assert!(ask("6.12.9").unwrap_err().contains("but has 6.12.8, 6.12.107: "));
        let gone = ask("7.3").unwrap_err();
        assert!(gone.contains("7.3, but has 6.1, 6.5, 6.12, 7.2: "), "{gone}");
        assert!(gone.ends_with("--kernel-src"));
    }
}
