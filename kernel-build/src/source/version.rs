//! Kernel versions: those that are tested, those that are tried, and those that are refused.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::host::need::{Need, file, program};

/// Older kernels lack `sample_flags`, on which the cleaning of skidded samples rests.
const OLDEST: &str = "6.1";

/// A kernel series, with any sublevel.
#[derive(Debug, PartialEq, Eq)]
pub struct Version {
    /// `VERSION.PATCHLEVEL`.
    pub name: &'static str,
    /// Debian's package of its source.
    pub package: &'static str,
}

impl Version {
    /// Every tested series. The first is the default, and any other since 6.1 is tried.
    pub const ALL: &[Self] = &[
        Self { name: "6.12", package: "linux-source-6.12" },
        Self { name: "6.1", package: "linux-source-6.1" },
        Self { name: "6.18", package: "linux-source-6.18" },
        Self { name: "7.3", package: "linux-source-7.3" },
    ];

    /// Where Debian's package puts the source.
    pub fn debian_tarball(&self) -> PathBuf {
        format!("/usr/src/{}.tar.xz", self.package).into()
    }

    /// What unpacks that source.
    pub fn needs(&self) -> Vec<Need> {
        vec![file(&self.debian_tarball(), self.package), program("xz", "xz-utils")]
    }

    /// Says so on stderr if it is a series that is only tried.
    pub(crate) fn warn_if_untested(&self) {
        if !Self::ALL.contains(self) {
            eprintln!("Warning: Linux {} has not been tested, unlike {}", self.name, tested());
        }
    }

    /// The series of the source tree at `root`.
    pub(crate) fn of_tree(root: &Path) -> Result<&'static Self> {
        let makefile = std::fs::read(root.join("Makefile")).unwrap_or_default();
        let makefile = String::from_utf8_lossy(&makefile);
        let value = |name: &str| {
            let mut assignments = makefile.lines().filter_map(|line| line.split_once('='));
            assignments.find(|(left, _)| left.trim() == name)?.1.trim().parse().ok()
        };
        let (Some(major), Some(minor)) = (value("VERSION"), value("PATCHLEVEL")) else {
            bail!("it is not Linux source: there is no top-level Makefile with a VERSION");
        };
        Self::numbered(major, minor)
    }

    fn numbered(major: u32, minor: u32) -> Result<&'static Self> {
        let name = format!("{major}.{minor}");
        if let Some(known) = Self::ALL.iter().find(|version| version.name == name) {
            return Ok(known);
        }
        ensure!(
            numbers(&name) > numbers(OLDEST),
            "Linux {name} is not supported: use {OLDEST} or later"
        );
        let package = format!("linux-source-{name}").leak();
        Ok(Box::leak(Box::new(Self { name: name.leak(), package })))
    }
}

/// A series, or one sublevel of it, as a user asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub(crate) version: &'static Version,
    pub(crate) sublevel: Option<u32>,
}

impl std::str::FromStr for Release {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let text = text.trim_start_matches("linux").trim_start_matches([' ', '-', 'v']);
        let (major, minor, sublevel) = match numbers(text).as_deref() {
            Some(&[major, minor]) => Some((major, minor, None)),
            Some(&[major, minor, sublevel]) => Some((major, minor, Some(sublevel))),
            _ => None,
        }
        .with_context(|| format!("give one of {}, or a sublevel such as 6.12.95", tested()))?;
        Ok(Self { version: Version::numbered(major, minor)?, sublevel })
    }
}

impl From<&'static Version> for Release {
    fn from(version: &'static Version) -> Self {
        Self { version, sublevel: None }
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.version.name)?;
        self.sublevel.map_or(Ok(()), |sublevel| write!(f, ".{sublevel}"))
    }
}

/// The parts of a version such as 6.12.95, which compare as versions do.
pub(crate) fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split('.').map(|part| part.parse().ok()).collect()
}

fn tested() -> String {
    let mut names: Vec<_> = Version::ALL.iter().map(|version| version.name).collect();
    names.sort_by_key(|name| numbers(name));
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        text.parse::<Release>().map_or_else(|error| error.to_string(), |it| it.to_string())
    }

    #[test]
    fn a_release_is_read_as_people_type_it() {
        for typed in ["6.18", " v6.18\r\n", "Linux 6.18", "linux-6.18"] {
            assert_eq!(parsed(typed), "6.18");
        }
        assert_eq!(parsed("6.12.95"), "6.12.95");
        for bad in ["", "6", "6.x", "6.12.1.2", "latest"] {
            assert!(parsed(bad).starts_with("give one of 6.1, 6.12, 6.18, 7.3"), "{bad}");
        }
    }

    #[test]
    fn any_version_since_the_oldest_is_tried() {
        for newer in ["6.2", "6.6", "6.13", "7.0", "10.1"] {
            assert_eq!(parsed(newer), newer);
        }
        for older in ["4.19", "5.15", "6.0"] {
            assert!(parsed(older).contains("is not supported"), "{older}");
        }
    }
}
