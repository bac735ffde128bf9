//! Programs and files that must be installed, and the Debian packages that bring them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::host::rust::Toolchain;

/// Something that is needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    /// A program or a file, by name.
    pub what: String,
    /// The Debian packages that bring it.
    pub packages: &'static str,
    /// Whether it is here.
    pub present: bool,
}

/// Where the program `name` is on the path.
pub fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    which::which(name.as_ref()).ok()
}

pub(crate) fn program(name: &str, packages: &'static str) -> Need {
    Need { what: name.to_owned(), packages, present: on_path(name).is_some() }
}

pub(crate) fn file(path: &Path, packages: &'static str) -> Need {
    Need { what: path.display().to_string(), packages, present: path.exists() }
}

pub(crate) fn rust() -> Need {
    Need {
        what: "rustc with its library source (or: rustup component add rust-src)".to_owned(),
        packages: "rustc-web cargo-web rust-web-src",
        present: Toolchain::find().is_ok(),
    }
}

/// Those of `needs` that are not here, each once.
pub fn missing(needs: &[Need]) -> Vec<&Need> {
    let mut missing: Vec<_> = needs.iter().filter(|need| !need.present).collect();
    missing.sort_by_key(|need| &need.what);
    missing.dedup();
    missing
}

/// The packages that would bring what is missing of `needs`, each once.
pub fn packages(needs: &[Need]) -> Vec<&'static str> {
    let mut packages: Vec<_> =
        missing(needs).iter().flat_map(|need| need.packages.split(' ')).collect();
    packages.sort_unstable();
    packages.dedup();
    packages
}

/// Fails, with the command that mends it, unless all of `needs` are here.
pub fn require(needs: &[Need]) -> Result<()> {
    let missing: Vec<_> = missing(needs).iter().map(|need| need.what.as_str()).collect();
    if !missing.is_empty() {
        let packages = packages(needs).join(" ");
        bail!("missing: {}\nInstall with: sudo apt-get install {packages}", missing.join(", "));
    }
    Ok(())
}
