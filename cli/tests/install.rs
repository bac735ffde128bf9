//! The ways to install, each from a clone of what is committed.

mod support;

use std::env;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use support::{Ran, copy_of_linux, perf_regs, run, shell};
use tempfile::TempDir;

/// A folder that anybody may use, with the clone in `checkout`.
fn clone() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut git = Command::new("git");
    run(git.args(["clone", "--quiet"]).arg(project).arg("checkout").current_dir(&folder)).is(0, "");
    folder
}

/// Runs `script`, then removes the checkout. Compiled dependencies are kept for the next install.
fn install(folder: &Path, script: &str) -> Ran {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install");
    let ran = run(shell(folder, script).env("CARGO_TARGET_DIR", target));
    fs::remove_dir_all(folder.join("checkout")).unwrap();
    ran
}

/// The `installed` command, for a user with an empty home and so an empty cache. Root becomes
/// nobody, who has only Debian's Rust.
fn as_new_user(folder: &Path, installed: &str) -> Command {
    let mut command = Command::new("setpriv");
    if fs::metadata(folder).unwrap().uid() == 0 {
        command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
        command.env("PATH", "/usr/bin:/bin").env_remove("RUSTC");
    } else if env::var_os("RUSTUP_HOME").is_none() {
        command.env("RUSTUP_HOME", env::home_dir().unwrap().join(".rustup"));
    }
    for inherited in ["PERF_REGS_CACHE", "XDG_CACHE_HOME", "CARGO_HOME"] {
        command.env_remove(inherited);
    }
    command.arg(folder.join(installed)).env("HOME", folder.join("home")).current_dir("/");
    command
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_the_deb_boots_a_kernel() {
    let folder = clone();
    let script = r#"deb=$(make -sC checkout deb)
        apt-get install --simulate "$deb"
        dpkg-deb --extract "$deb" root
        test -s root/usr/share/man/man1/perf-regs.1.gz
        test -s root/usr/share/bash-completion/completions/perf-regs
        dpkg-deb --field "$deb" Depends"#;
    install(folder.path(), script).is(0, "qemu-system-mips");
    run(as_new_user(folder.path(), "root/usr/bin/perf-regs").args(["run", "mips"]))
        .is(0, "the Rust backend");
}

#[test]
#[ignore = "builds a whole kernel: make test-all runs it"]
fn extended_cargo_install_boots_a_kernel_from_a_folder_that_it_only_reads() {
    let folder = clone();
    let script =
        r#"cargo install --quiet --locked --root . --git "file://$PWD/checkout" perf-regs"#;
    install(folder.path(), script).is(0, "");

    let tree = copy_of_linux(folder.path());
    perf_regs(&tree, ["patch", "."]).is(0, "Patched");
    let listing = || run(&mut shell(&tree, "find . -printf '%p %C@\\n' | sha256sum")).stdout;
    let before = listing();
    let mut command = as_new_user(folder.path(), "bin/perf-regs");
    run(command.args(["run", "mips", "--kernel-src"]).arg(&tree)).is(0, "the Rust backend");
    assert_eq!(listing(), before);
}

#[test]
#[ignore = "make test-all runs it"]
fn extended_uapi_packages_and_serves_an_outside_project() {
    let script = r#"(cd checkout; cargo package --quiet --package perf-regs-uapi)
        tar xf checkout/target/package/*.crate
        rm -rf checkout
        cargo new --quiet outside
        cd outside
        cargo add --quiet --path ../perf-regs-uapi-*
        echo 'fn main() { println!("{}", perf_regs_uapi::x86::X86_64.general) }' > src/main.rs
        cargo run --quiet"#;
    run(shell(clone().path(), script).env_remove("CARGO_TARGET_DIR")).is(0, "0xff0fff");
}
