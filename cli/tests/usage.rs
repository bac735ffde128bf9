//! What the command does without a kernel: masks, lists, and refusing bad input before it builds.

mod support;

use std::fs;

use support::{Ran, command, run};
use tempfile::TempDir;

/// An empty folder, with an empty cache inside it.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = command(self.0.path());
        command.args(line.split(' ')).env("PERF_REGS_CACHE", self.0.path().join("cache"));
        command
    }

    fn run(&self, line: &str) -> Ran {
        run(&mut self.command(line))
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }
}

#[test]
fn masks_convert_both_ways() {
    let place = Place::new();
    place
        .run("mask AArch64 PC,sp, vg")
        .is(0, "0x400180000000")
        .is(0, "vg only with a CPU with SVE");
    place.run("mask amd64 0xff0fff").is(0, "ax,bx,cx,dx,si,di,bp,sp,ip,flags,cs,ss,r8,");
    place.run("mask mips64el $29,r31").is(0, "0xa0000000");
}

#[test]
fn a_refused_mask_says_which_register_and_why() {
    let place = Place::new();
    place.run("mask x86_64 rip,ds").is(1, "ds (bit 12): a 64-bit kernel does not save");
    place.run("mask mips 0x100000000").is(1, "bit 32: reserved");
    place.run("mask i386 0").is(1, "empty");
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    let place = Place::new();
    place.run("build arm46").is(2, "did you mean `arm64`");
    place.run("mask misp pc").is(2, "did you mean `mips`");
    place.run("mask x86_64 falgs").is(2, "did you mean `flags`");
    place.run("mask x86_64 ff0fff").is(2, "0xff0fff");
}

#[test]
fn targets_lists_nine_pairs() {
    let ran = Place::new().run("targets");
    for abis in [
        "x86-64, i386",
        "aarch64, aarch32",
        "n64, n32, o32",
        "big-endian        o32",
        "32-bit                 i386",
    ] {
        ran.is(0, abis);
    }
}

#[test]
fn a_missing_tool_names_its_package() {
    let place = Place::new();
    run(place.command("doctor mips").env("PATH", "/nowhere"))
        .is(1, "apt-get install")
        .is(1, "qemu-system-mips");
    run(place.command("build arm64").env("PATH", "/nowhere")).is(2, "gcc-aarch64-linux-gnu");
}

#[test]
fn a_program_that_cannot_run_is_refused_before_anything_is_built() {
    let (place, ours) = (Place::new(), fs::read(env!("CARGO_BIN_EXE_perf-regs")).unwrap());
    place.run("run mips -- ./absent").is(2, "no such file");
    place.write("script", "#!/bin/sh\n").run("run mips -- ./script").is(2, "not an ELF program");
    place
        .write("host", &ours)
        .run("run mips -- ./host")
        .is(2, "compile it with mips-linux-gnu-gcc");
    place.write("cut", &ours[..4096]).run("run x86_64 -- ./cut").is(2, "damaged");
    assert!(!place.0.path().join("cache").exists());
}

#[test]
fn bad_options_are_refused() {
    let place = Place::new();
    place.run("run mips64el --smp 2").is(2, "at most 1");
    place.run("run mips --memory 1G").is(2, "at most 256M on mips");
    place.run("run i386 --memory 1G").is(2, "at most 880M on i386");
    place.run("run mips --env LANG").is(2, "give NAME=VALUE");
    place.run("run mips --root absent").is(2, "cannot use absent as the root");
    place.write("a.kernel", "").run("record mips -o a -- x").is(2, "a.kernel is in the way");
    place.run("run mips --timeout 0").is(2, "above 0");
    place.run("run mips --copy absent").is(2, "cannot copy absent");
    place.run("run mips --image absent").is(2, "--image must name");
    place.write("bad", "CONFIG_A=y\nnonsense\n").run("build mips --config bad").is(2, "line 2");
    fs::File::create(place.0.path().join("huge")).unwrap().set_len(1 << 32).unwrap();
    place.run("run mips --copy huge").is(2, "room for 64 MiB");
    fs::File::create(place.0.path().join("big")).unwrap().set_len(200 << 20).unwrap();
    place.run("run x86_64 --copy big").is(2, "add --memory 896M");
}

#[test]
fn patch_refuses_what_is_not_a_supported_kernel() {
    let place = Place::new();
    place.run("patch .").is(2, "not Linux source");
    place
        .write("Makefile", "VERSION = 5\nPATCHLEVEL = 15\n")
        .run("patch .")
        .is(2, "Linux 5.15 is not supported");
}

#[test]
fn clean_removes_only_what_is_ours() {
    let place = Place::new();
    let cache = place.0.path().join("cache");
    fs::create_dir_all(cache.join("perf-regs-entries/kernel")).unwrap();
    place.write("cache/notes", "mine").run("clean").is(0, "Emptied");
    assert!(cache.join("notes").exists() && !cache.join("perf-regs-entries").exists());
}

#[test]
fn the_manual_and_completions_know_every_option() {
    let place = Place::new();
    place.run("manual").is(0, ".SH RUN").is(0, "with\\-perf");
    place.run("completions bash").is(0, "--kernel-src");
}
