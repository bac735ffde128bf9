//! `--root` and `--sysroot`: a user's root file system in the guest, and its binaries on the host.

mod support;

use std::fs;
use std::path::Path;

use perf_regs_kernel_build::Target;
use serde_json::Value;
use support::{Ran, compile, perf_regs, run, shell};
use tempfile::TempDir;

/// A root with a merged /usr, absolute links, hard links and a script. All the code of its program
/// `guest` is in a library.
const MAKE_ROOT: &str = r"
    mkdir -p root/usr/bin root/usr/lib/mips-linux-gnu root/var/log root/etc
    ln -s usr/bin root/bin
    ln -s /usr/lib root/lib
    cp -L /usr/mips-linux-gnu/lib/{ld.so.1,libc.so.6} root/usr/lib
    mv guest root/usr/lib/mips-linux-gnu/libguest.so
    mips-linux-gnu-gcc -o root/usr/bin/guest -Lroot/usr/lib/mips-linux-gnu -lguest
    ln root/usr/bin/guest root/usr/bin/twin
    ln -s /bin/twin root/usr/bin/alias
    printf '#! /bin/alias echo\n' > root/usr/bin/script
    chmod +x root/usr/bin/script
    printf device > root/etc/hostname
";

struct Place(TempDir);

impl Place {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with_root() -> Self {
        let place = Self::empty();
        compile(place.0.path(), Target::named("mips").unwrap().native(), &["-shared", "-fPIC"]);
        place.shell(MAKE_ROOT);
        place
    }

    fn shell(&self, script: &str) -> String {
        run(&mut shell(self.0.path(), script)).is(0, "").stdout.clone()
    }

    fn run(&self, line: &str) -> Ran {
        perf_regs(self.0.path(), line.split(' '))
    }
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_root_runs_its_programs_and_is_never_written_to() {
    let place = Place::with_root();
    let state = || place.shell("find root -printf '%p %s %m %C@\\n'");
    let before = state();
    place.shell("tar -C root -caf root.tar.gz .");

    for root in ["root", "root.tar.gz"] {
        place.run(&format!("run mips --root {root} -- script x")).is(42, "bin/script]\n[x]\n");
    }
    place
        .run("run mips --root root --fetch /var/log -- /bin/twin copy /etc/hostname /var/log/name")
        .is(0, "device");
    assert_eq!(fs::read(place.0.path().join("var/log/name")).unwrap(), b"device");
    assert!(!Path::new("/var/log/name").exists());

    place.run("run mips --root root --fetch root/etc -- guest").is(2, "never written to");
    place.run("record mips --root root -o root/perf.data -- guest").is(2, "never written to");
    assert_eq!(state(), before);
}

#[test]
#[ignore = "needs a cross compiler: make test runs it"]
fn what_a_root_lacks_is_named_before_a_boot() {
    let place = Place::with_root();
    place.shell(
        r"printf '#!/bin/bash\n' > bash.sh; printf '#!/bin/guest\r\n' > crlf.sh
          printf '#!/usr/bin/env python3\n' > env.py; ln -s guest root/usr/bin/env
          tar -cf nested.tar root",
    );
    for (program, message) in [
        ("ls", "ls: it is not on the root's PATH"),
        ("/bin/ls", "the root has no such file"),
        ("/etc/hostname", "not executable"),
        ("./bash.sh", "its interpreter /bin/bash is not in the root"),
        ("./env.py", "its interpreter python3 is not on the root's PATH"),
        ("./crlf.sh", "save it with LF line ends"),
    ] {
        place.run(&format!("run mips --root root -- {program}")).is(2, message);
    }
    place.run("run mips -- ./bash.sh").is(2, "the guest has no /bin/bash: pass --root");
    place.run("run arm64 --root root -- guest").is(2, "name mips as the target");
    place.run("run mips --root nested.tar -- guest").is(2, "no /bin or /usr/bin at its top");
    place.run("run mips --root bash.sh -- guest").is(2, "is no tarball");

    place.shell("mkdir more; mv root/usr/lib/mips-linux-gnu/libguest.so more");
    place
        .run("run mips --root root -- script")
        .is(2, "it needs libguest.so, which is not in the root");
    place.run("run mips --root root --sysroot more -- script").is(42, "bin/script]");
    place.shell("rm root/usr/lib/ld.so.1");
    place.run("run mips --root root -- guest").is(2, "its loader /lib/ld.so.1 is not in the root");
}

#[test]
#[ignore = "boots guests: make test runs it"]
fn a_recording_finds_its_root_and_unwinds_after_a_move() {
    let place = Place::with_root();
    let whole = ";main;spin ";
    place.run("record mips --root root --duration 1 -o a -- guest spin").is(0, "");
    place.run("record mips --sysroot root --duration 1 -o b -- root/usr/bin/guest spin").is(0, "");
    place.run("unwind a --format folded").is(0, whole);
    place.run("report a").is(0, "spin");

    place.shell("mv root moved; tar -C moved -caf moved.tar.xz .");
    place.run("unwind a").is(0, "give its new place with --sysroot");
    for file in ["a", "b"] {
        assert!(!place.run(&format!("unwind {file} --format folded")).stdout.contains(whole));
        for root in ["moved", "moved.tar.xz"] {
            place.run(&format!("unwind {file} --format folded --sysroot {root}")).is(0, whole);
        }
    }
}

/// It is the example in docs/running.md.
#[test]
#[ignore = "downloads a Debian root: make test-all runs it"]
fn extended_debians_python_in_a_pipeline_has_whole_stacks() {
    let place = Place::empty();
    let page = include_str!("../../docs/running.md");
    let example = page.split("```sh\n").find(|block| block.starts_with("mmdebstrap")).unwrap();
    let command = Path::new(env!("CARGO_BIN_EXE_perf-regs")).parent().unwrap().display();
    place.shell(&format!("PATH='{command}':$PATH\n{}", example.split("```").next().unwrap()));

    let json = place.run("unwind --format json").stdout;
    let samples: Vec<Value> =
        json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for program in ["python3", "sort", "gzip"] {
        let own: Vec<_> = samples.iter().filter(|sample| sample["comm"] == program).collect();
        let whole = own.iter().filter(|sample| sample["whole"] == true).count();
        println!("{program}: {whole} of {} stacks are whole", own.len());
        // While a process starts or ends, it has no stack to dump.
        assert!(own.len() >= 100 && whole * 100 >= own.len() * 95, "{program}");
    }
    let folded = place.run("unwind --format folded --comm python3");
    folded.is(0, ";__libc_start_main;").is(0, ";Py_BytesMain;").is(0, ";_PyEval_EvalFrameDefault");
}
