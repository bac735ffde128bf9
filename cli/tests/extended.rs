//! The slow checks of `make test-all`: a user's own tree, and both ways to install.

mod support;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use perf_regs_kernel_build::{Cache, Source, Version};
use support::{Ran, perf_regs, run};
use tempfile::TempDir;

fn shell(folder: &Path, script: &str) -> Ran {
    run(Command::new("bash").args(["-euc", script]).current_dir(folder).env_remove("MAKEFLAGS"))
}

/// A clone of what is committed, in a folder that anybody may use.
fn clone() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    run(Command::new("git")
        .args(["clone", "--quiet"])
        .arg(project)
        .arg(folder.path().join("checkout")))
    .is(0, "");
    folder
}

/// Boots with an empty home and cache and no checkout. Root does it as nobody.
fn boots_for_a_new_user(folder: &Path, installed: PathBuf) {
    fs::remove_dir_all(folder.join("checkout")).unwrap();
    let mut command = Command::new("setpriv");
    if fs::metadata(folder).unwrap().uid() == 0 {
        command
            .args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"])
            .env("PATH", "/usr/bin:/bin");
        command.env_remove("RUSTUP_HOME").env_remove("RUSTC");
    } else {
        command.env("RUSTUP_HOME", std::env::var_os("RUSTUP_HOME").unwrap_or_default());
    }
    for inherited in ["PERF_REGS_CACHE", "XDG_CACHE_HOME", "CARGO_HOME"] {
        command.env_remove(inherited);
    }
    run(command
        .arg(installed)
        .args(["run", "mips"])
        .env("HOME", folder.join("home"))
        .current_dir("/"))
    .is(0, "o32");
}

#[test]
#[ignore = "takes a quarter of an hour: make test-all runs it"]
fn extended_cargo_install_works_without_the_checkout() {
    let folder = clone();
    shell(
        folder.path(),
        r#"cargo install --quiet --locked --root . --git "file://$PWD/checkout" perf-regs"#,
    )
    .is(0, "");
    boots_for_a_new_user(folder.path(), folder.path().join("bin/perf-regs"));
}

#[test]
#[ignore = "takes a quarter of an hour: make test-all runs it"]
fn extended_the_deb_works_without_the_checkout() {
    let folder = clone();
    let script = "make -C checkout deb; cp checkout/target/*.deb new.deb; apt-get install --simulate ./new.deb
                  dpkg-deb --extract new.deb .; test -s usr/share/man/man1/perf-regs.1.gz; dpkg-deb --field new.deb Depends";
    shell(folder.path(), script).is(0, "qemu-system-mips");
    boots_for_a_new_user(folder.path(), folder.path().join("usr/bin/perf-regs"));
}

#[test]
#[ignore = "make test-all runs it"]
fn extended_uapi_packages_and_serves_an_outside_project() {
    let script = r#"(cd checkout; cargo package --quiet --package perf-regs-uapi)
        tar xf checkout/target/package/*.crate; cargo new --quiet outside; cd outside
        cargo add --quiet --path ../perf-regs-uapi-*
        echo 'fn main() { println!("{}", perf_regs_uapi::x86::X86_64.general); }' > src/main.rs; cargo run --quiet"#;
    shell(clone().path(), script).is(0, "0xff0fff");
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_a_patched_tree_builds_with_its_own_make() {
    let folder = tempfile::tempdir().unwrap();
    let source = Source::debian(&Cache::open().unwrap(), &Version::ALL[0]).unwrap();
    let tree = folder.path().join("linux");
    run(Command::new("cp").arg("-a").arg(&source.root).arg(&tree)).is(0, "");
    perf_regs(&tree, ["patch", "."]).is(0, "Patched");

    let script = "make -s defconfig; scripts/config -e PERF_REGS_RUST; make -s olddefconfig; make -s -j$(nproc) bzImage";
    shell(&tree, script).is(0, "");
    perf_regs(&tree, ["run", "x86_64", "--image", "arch/x86/boot/bzImage"]).is(0, "Rust");

    shell(&tree, "touch arch/x86/include/asm/perf_regs.h; make kernel/events/perf_regs/")
        .is(0, "BINDGEN")
        .is(0, "rust.o");
    let script = "scripts/config -e ZERO_CALL_USED_REGS; make -s olddefconfig; make -s kernel/events/perf_regs/";
    shell(&tree, script).is(2, "cannot honour CONFIG_ZERO_CALL_USED_REGS");
}
