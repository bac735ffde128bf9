//! Steps through programs under qemu-user, and holds the stack at every instruction against the
//! true one. The unwinder must give that, or its inner frames and a reason to stop. No frame may be
//! false.

mod delay_slots;
mod emulator;
mod ends;
mod judge;
mod machines;
mod recording;
mod task;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::judge::{Judge, View};
use crate::machines::Machine;
use crate::task::Task;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
const BARE: &str = "-static -nostdlib -fno-stack-protector -Wl,--entry=_start,--eh-frame-hdr -lgcc";
const TABLES: &str = "-funwind-tables -fasynchronous-unwind-tables";
/// OpenWrt's options for most MIPS routers. Its C library is full-size code.
const ATH79: &str = "-mips32r2 -mtune=24kc -mno-branch-likely";
/// The functions between a static program's entry and its `clone`. PowerPC enters one 8 bytes in.
const TO_CLONE: [&str; 5] =
    ["__libc_start_main", "__libc_start_call_main", "__wrap_main", "main", "clone"];

fn run(command: &mut Command) {
    let done = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
}

/// Gives a folder that has `program`. It stays, for a look at what went wrong.
fn compile(machine: &Machine, source: &str, options: &str) -> PathBuf {
    let name: String = options.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{source}-{name}", machine.name));
    std::fs::create_dir_all(&folder).unwrap();
    let mut words = machine.gcc.split(' ');
    run(Command::new(words.next().unwrap())
        .args(words)
        .args(["-g", "-Wall", "-Wextra", "-Werror", "-o", "program"])
        .arg(format!("{PROGRAMS}/{source}.c"))
        .args(options.split_whitespace())
        .current_dir(&folder));
    folder
}

/// With little `patience`, it runs through repeated calls and long loops without looking.
fn step_to_end(task: &mut Task, judge: &mut Judge, patience: u32) {
    let mut repeats = 0;
    loop {
        repeats = if judge.look(task) { 0 } else { repeats + 1 };
        let is_bored = repeats / 200 >= patience && task.true_stack().len() > 4;
        if !(if is_bored { task.leave_function() } else { task.step(patience) }) {
            break;
        }
        repeats *= u32::from(!is_bored);
    }
}

/// Steps through `stepped.c`, built with each of these options.
fn check_builds(machine: &'static Machine, builds: &[&str]) {
    let mut faults = String::new();
    for options in builds {
        let folder = compile(machine, "stepped", &format!("{options} {TABLES} {BARE}"));
        let mut judge = Judge::new(format!("{} {options}", machine.name), &View::ALL);
        step_to_end(&mut Task::start(machine, &folder, &["program"]), &mut judge, u32::MAX);
        faults += &judge.verdict(|view| if view == View::Debug { 98 } else { 95 });
        assert!(judge.count() > 500, "{} {options} has ended early", machine.name);
    }
    assert!(faults.is_empty(), "\n{faults}");
}

/// Steps through glibc's `clone`, as the parent and as the new thread.
fn check_clone(machine: &'static Machine) {
    let folder = compile(machine, "cloned", "-O2 -static");
    let mut faults = String::new();
    for is_child in [false, true] {
        let mut task = Task::start(machine, &folder, &["program"]);
        let mut judge =
            Judge::new(format!("{} clone", machine.name), &[View::Debug, View::Headerless]);
        let [stack, result] = machine.clone.map(|it| machine.number(it));
        let (mut before, mut pc) = (task.registers, task.pc());
        while !task.emulator.has_child(task.registers[result]) {
            (before, pc) = (task.registers, task.pc());
            let depth = task.true_stack().len();
            assert!(task.step(u32::MAX));
            // Other calls are not stepped: a store that is conditional would fail for ever.
            let mut on_the_way = TO_CLONE.iter().filter_map(|&name| task.symbols.get(name));
            if task.true_stack().len() > depth
                && !on_the_way.any(|&start| (start..=start + 8).contains(&task.pc()))
            {
                assert!(task.leave_function());
            }
        }
        // QEMU's stub follows only the parent, so that is made to play the thread.
        if is_child {
            let mut registers = task.registers;
            // On MIPS this leaves a delay slot, in which the pc cannot be set.
            assert!(task.emulator.step());
            // The step may have gone one instruction past the system call.
            registers[machine.number("pc")] = pc + machine.system_call_size;
            (registers[machine.number("sp")], registers[result]) = (before[stack], 0);
            task.become_thread(registers);
        }
        step_to_end(&mut task, &mut judge, 1);
        faults += &judge.verdict(|view| if view == View::Debug { 100 } else { 0 });
        assert!(judge.count() > 5, "{} has ended early", machine.name);
    }
    assert!(faults.is_empty(), "\n{faults}");
}

/// Builds BusyBox and musl as OpenWrt does, and steps through some commands. `options` are those of
/// both, and of BusyBox alone.
fn check_firmware(machine: &'static Machine, options: [&str; 2]) {
    const COMMANDS: [&[&str]; 8] = [
        &[
            "awk",
            "{ n[$2] += length($1) } END { for (k in n) printf \"%s %.1f\\n\", k, n[k] }",
            "text",
        ],
        &["sed", "s/\\(e\\)a*/\\1/g", "text"],
        &["sort", "-k2", "text"],
        &["grep", "-c", "pe", "text"],
        &["md5sum", "text"],
        &["ls", "-l", "text"],
        &["expr", "6", "*", "7"],
        &["expr", "1", "/", "0"],
    ];
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("firmware");
    std::fs::create_dir_all(&folder).unwrap();
    let lock = std::fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let triple = machine.gcc.split_once("-gcc").unwrap().0;
    run(Command::new(format!("{PROGRAMS}/firmware.sh"))
        .arg(&folder)
        .args([machine.name, triple])
        .args(options));
    drop(lock);

    let root = folder.join(machine.name).join("root");
    std::fs::write(root.join("text"), "pear 2\napple 1\n").unwrap();
    let mut judge =
        Judge::new(format!("{} BusyBox", machine.name), &[View::Debug, View::Headerless]);
    for command in COMMANDS {
        let command = [&["bin/busybox"], command].concat();
        step_to_end(&mut Task::start(machine, &root, &command), &mut judge, 1);
    }
    let faults = judge.verdict(|_| 99);
    assert!(faults.is_empty() && judge.count() > 10_000, "\n{faults}");
}

macro_rules! machines {
    ($($module:ident: $machine:ident, $small:ident $([$clone:ident])? $(, firmware $options:expr)?;)+) => {$(
        mod $module {
            use crate::machines::$machine;

            #[test]
            #[ignore = "needs the cross compiler and qemu-user"]
            fn $small() {
                crate::check_builds(&$machine, &[&format!("-Os {}", $machine.small)]);
            }

            #[test]
            #[ignore = "needs the cross compiler and qemu-user: make test-all runs it"]
            fn extended_other_builds() {
                let builds = ["-O2", "-O2 -fPIC", "-Os -fno-pie", "-O2 -flto", "-O2 -fno-omit-frame-pointer", "-O0"];
                crate::check_builds(&$machine, &builds);
            }

            $(
                #[test]
                #[ignore = "needs the cross compiler and qemu-user"]
                fn $clone() {
                    crate::check_clone(&$machine);
                }
            )?

            $(
                #[test]
                #[ignore = "builds BusyBox and musl: make test-all runs it"]
                fn extended_firmware() {
                    crate::check_firmware(&$machine, $options);
                }
            )?
        }
    )+};
}

machines! {
    x86_64: X86_64, small_code [clone];
    i386: I386, small_code [clone];
    aarch64: AARCH64, small_code [clone];
    arm: ARM, small_code;
    thumb: THUMB, small_code [clone], firmware ["-mthumb", ""];
    o32: O32, small_code [clone];
    n32: N32, small_code;
    n64: N64, small_code [clone];
    mips16: MIPS16, small_code, firmware [crate::ATH79, "-mips16 -minterlink-mips16"];
    micromips: MICROMIPS, extended_small_code, firmware [crate::ATH79, "-mmicromips -minterlink-compressed"];
    mips32r6: MIPS32R6, extended_small_code;
    mips64r6: MIPS64R6, extended_small_code;
    riscv64: RISCV64, extended_small_code [extended_clone], firmware ["", ""];
    ppc64le: PPC64LE, extended_small_code [extended_clone];
    s390x: S390X, extended_small_code [extended_clone];
}
