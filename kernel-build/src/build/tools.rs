//! What must be installed for each job.

use std::path::Path;

use anyhow::Result;

use crate::build::config::Flavor;
pub use crate::host::need::{Need, missing, on_path, packages, require};
use crate::host::need::{file, program, rust};
use crate::host::process::{command, output};
use crate::host::rust::Toolchain;
use crate::patch::overlay::Overlay;
use crate::patch::own_files;
use crate::target::{Target, UserAbi};

/// Debian 12's bindgen needs a libclang of its own age, and its package brings none.
fn libclang() -> Need {
    let version = output(command("bindgen").arg("--version"));
    let newer =
        version.is_ok_and(|version| !version.contains(" 0.60.") && !version.contains(" 0.61."));
    let old = file(Path::new("/usr/lib/llvm-14/lib/libclang-14.so.1"), "libclang1-14");
    Need { present: newer || old.present, ..old }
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
    needs.extend(Overlay::needs());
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
