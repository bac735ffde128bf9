//! What must be installed, and the Debian packages that bring it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::config::Flavor;
use crate::process::{command, output};
use crate::rust::Toolchain;
use crate::target::UserAbi;
use crate::{Target, Version, own_files};

/// The keys with which Debian signs its archive.
pub(crate) const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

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

fn program(name: &str, packages: &'static str) -> Need {
    Need { what: name.to_owned(), packages, present: on_path(name).is_some() }
}

fn file(path: &Path, packages: &'static str) -> Need {
    Need { what: path.display().to_string(), packages, present: path.exists() }
}

fn rust() -> Need {
    Need {
        what: "rustc with its library source (or: rustup component add rust-src)".to_owned(),
        packages: "rustc-web cargo-web rust-web-src",
        present: Toolchain::find().is_ok(),
    }
}

/// Debian 12's bindgen needs a libclang of its own age, and its package brings none.
fn libclang() -> Need {
    let version = output(command("bindgen").arg("--version"));
    let newer =
        version.is_ok_and(|version| !version.contains(" 0.60.") && !version.contains(" 0.61."));
    let old = file(Path::new("/usr/lib/llvm-14/lib/libclang-14.so.1"), "libclang1-14");
    Need { present: newer || old.present, ..old }
}

/// What unpacks Debian's source of `version`.
pub fn for_source(version: &Version) -> Vec<Need> {
    vec![file(&version.debian_tarball(), version.package), program("xz", "xz-utils")]
}

/// What fetches and unpacks a kernel from Debian's archive.
pub(crate) fn for_downloading() -> Vec<Need> {
    vec![
        program("apt-get", "apt"),
        file(Path::new(KEYRING), "debian-archive-keyring"),
        program("setpriv", "util-linux"),
        program("xz", "xz-utils"),
    ]
}

/// What patches a source tree.
pub fn for_patching() -> Vec<Need> {
    vec![program("patch", "patch"), program("setpriv", "util-linux"), rust()]
}

/// The Rust that builds `target`'s kernel.
pub fn kernel_toolchain(target: &Target) -> Result<&'static Toolchain> {
    Toolchain::at_least(own_files::rust_version(target.kbuild.folder).unwrap_or_default())
}

/// What builds a kernel from source.
pub fn for_kernel(target: &Target) -> Vec<Need> {
    let same_name = ["make", "gcc", "flex", "bison", "bc", "perl", "gzip", "bindgen"];
    let mut needs = Vec::from(same_name.map(|name| program(name, name)));
    needs.push(file(Path::new("/usr/include/gelf.h"), "libelf-dev"));
    needs.push(libclang());
    needs.extend(target.abis.iter().map(|abi| program(&abi.tool("gcc"), abi.gcc_package)));
    needs.extend(for_patching());
    needs.extend(own_files::rust_version(target.kbuild.folder).map(|version| Need {
        what: format!("rustc {version} or later, with its library source"),
        present: kernel_toolchain(target).is_ok(),
        ..rust()
    }));
    needs
}

/// What builds a kernel of `flavor`, beyond that.
pub(crate) fn for_flavor(flavor: Option<Flavor>) -> Vec<Need> {
    match flavor {
        Some(Flavor::Llvm) => {
            vec![program("clang", "clang"), program("ld.lld", "lld"), program("llvm-ar", "llvm")]
        }
        Some(Flavor::Debian) => vec![
            program("pahole", "pahole"),
            program("openssl", "openssl"),
            file(Path::new("/usr/include/openssl/cms.h"), "libssl-dev"),
            file(Path::new("/usr/include/zlib.h"), "zlib1g-dev"),
        ],
        Some(Flavor::Hardened | Flavor::Debug) | None => Vec::new(),
    }
}

/// What builds static programs for `abis`.
pub fn for_programs(abis: &[UserAbi]) -> Vec<Need> {
    let mut needs = vec![program("setpriv", "util-linux"), program("gcc", "gcc"), rust()];
    for abi in abis {
        needs.push(program(&abi.tool("gcc"), abi.gcc_package));
        needs.extend(abi.libraries.iter().map(|&(name, packages)| Need {
            what: format!("{name} for {}", abi.name),
            packages,
            // A cross gcc falls back on the host's libraries, and on another ABI's.
            present: abi.library(name).is_some_and(|path| !is_foreign(abi, &path)),
        }));
    }
    needs
}

fn is_foreign(abi: &UserAbi, library: &Path) -> bool {
    let path = library.to_string_lossy();
    !path.contains(abi.toolchain) || (!abi.cflags.is_empty() && !path.contains("32/"))
}

/// What boots a kernel.
pub fn for_booting(target: &Target) -> Vec<Need> {
    vec![program(target.machine.qemu, target.machine.package), program("setpriv", "util-linux")]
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
