//! Names for kernel frames, from a kallsyms of any boot and from the files of modules.

use std::fs;
use std::io::Cursor;
use std::process::Command;

use perf_regs_uapi::sample::{context, misc};
use perf_regs_unwind::{Format, Unwinder};
use tempfile::TempDir;

use crate::builder::{Builder, sized_text};
use crate::made::{Place, frames, function, in_detail};
use crate::{folder_with, options, write};

const TEXT: u64 = 0xffff_ffff_9000_0000;
const MODULE: u64 = 0xffff_ffff_c050_0000;
const SOUND: &str = "/lib/modules/6.12/snd-pcm.ko.xz";

const KALLSYMS: &str = "\
    ffffffff81000000 T _text\n\
    ffffffff81000100 T entry\n\
    ffffffff81000180 d data\n\
    ffffffff81001000 T _etext\n\
    ffffffffc0100040 t pcm_write\t[snd_pcm]\n\
    ffffffffc0100000 t pcm_read\t[snd_pcm]\n\
    ffffffffc0500000 t other_module\t[other]\n\
    ffffffffc0600000 t bpf_prog\t[bpf]\n";

/// `name module` for a sample at each address, and the summary.
fn names(mut builder: Builder, root: &TempDir, addresses: &[u64]) -> (Vec<String>, String) {
    for &ip in addresses {
        builder.sample(|s| (s.mode, s.ip, s.registers) = (misc::KERNEL, ip, vec![0]));
    }
    let mut unwinder = Unwinder::new(Cursor::new(builder.bytes()), options(root.path())).unwrap();
    let mut names = Vec::new();
    while let Some(trace) = unwinder.next_trace().unwrap() {
        let frame = trace.frames().next().unwrap();
        let name = frame.symbol_offset.map(|offset| format!("{}+{offset:#x}", frame.name));
        names.push(format!("{} {}", name.as_deref().unwrap_or("?"), frame.module));
    }
    (names, unwinder.summary().to_string())
}

fn booted_at(text: u64, module: u64) -> Builder {
    let mut builder = Builder::new();
    builder.kernel(text).kernel_module(module, 0x2000, SOUND);
    builder
}

#[test]
fn the_kernel_and_each_module_move_on_their_own() {
    for kallsyms in [KALLSYMS.to_owned(), KALLSYMS.replace('\n', "\r\n").trim_end().to_owned()] {
        let root = folder_with("proc/kallsyms", kallsyms.as_bytes());
        let addresses = [TEXT + 0x190, TEXT + 0x1010, MODULE + 8, MODULE + 0x48, MODULE + 0x2000];
        assert_eq!(
            names(booted_at(TEXT, MODULE), &root, &addresses).0,
            [
                "entry+0x90 [kernel.kallsyms]".into(),
                "? [kernel.kallsyms]".into(),
                format!("pcm_read+0x8 {SOUND}"),
                format!("pcm_write+0x8 {SOUND}"),
                "? [kernel.kallsyms]".into(),
            ]
        );
    }
}

#[test]
fn code_without_a_recorded_place_is_named_only_from_the_same_boot() {
    let root = folder_with("proc/kallsyms", KALLSYMS.as_bytes());
    let (text, module, bpf) = (0xffff_ffff_8100_0000, 0xffff_ffff_c010_0000, 0xffff_ffff_c060_0004);
    let name = |text, module, ip| names(booted_at(text, module), &root, &[ip]).0.remove(0);
    assert_eq!(name(text, module, bpf), "bpf_prog+0x4 [kernel.kallsyms]");
    assert_eq!(name(text, MODULE, bpf), "? [kernel.kallsyms]");
    assert_eq!(name(TEXT, module, bpf), "? [kernel.kallsyms]");
    assert_eq!(name(TEXT, module, bpf + (TEXT - text)), "? [kernel.kallsyms]");
}

#[test]
fn a_kallsyms_that_cannot_be_placed_is_not_used() {
    let root = folder_with("proc/kallsyms", KALLSYMS.replace("_text", "_other").as_bytes());
    let (names, summary) = names(booted_at(TEXT, MODULE), &root, &[0xffff_ffff_8100_0104]);
    assert_eq!(names, ["? [kernel.kallsyms]"]);
    assert!(summary.contains("kernel frames have no names"), "{summary}");
}

#[test]
fn a_recording_without_the_kernels_address_says_so() {
    let root = folder_with("proc/kallsyms", KALLSYMS.as_bytes());
    let (names, summary) = names(booted_at(0, 0), &root, &[0xffff_ffff_8100_0104]);
    assert_eq!(names, ["entry+0x4 [kernel.kallsyms]"]);
    assert!(summary.contains("must be of the same boot"), "{summary}");
}

#[test]
fn a_modules_file_names_its_functions() {
    let source = r#"
        .macro function name, size
        .type \name, %function; \name: .skip \size; .size \name, \size
        .endm
        .text; function first, 0x14
        .section .init.text, "ax"; function start_up, 0x100
        .section .text.unlikely, "ax"; .balign 32; function cold, 8
    "#;
    let root = folder_with("module.s", source.as_bytes());
    let run = |line: &str| {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        assert!(command.args(words).current_dir(&root).status().unwrap().success());
    };
    run("cc -c module.s -o module.ko");
    run("xz --keep module.ko");
    run("gzip --keep module.ko");
    let mut zstd = Vec::with_capacity(1 << 16);
    zstd_safe::compress(&mut zstd, &fs::read(root.path().join("module.ko")).unwrap(), 3).unwrap();
    fs::write(root.path().join("module.ko.zst"), zstd).unwrap();

    for suffix in ["", ".xz", ".gz", ".zst"] {
        let (mut builder, path) = (Builder::new(), format!("/lib/modules/6.12/module.ko{suffix}"));
        builder.kernel(TEXT).kernel_module(MODULE, 0x2000, &path);
        assert_eq!(
            names(builder, &root, &[MODULE + 4, MODULE + 0x18, MODULE + 0x24]).0,
            ["first+0x4", "?", "cold+0x4"].map(|name| format!("{name} {path}"))
        );
    }
}

/// `build` has a kernel of release 6.6.0-board whose build id is all sevens, and `other` another's.
fn kernels() -> Place {
    Place::new(
        r#"echo 'const char banner[] = "Linux version " RELEASE " (a@b)"; volatile int sink;
                 asm(".text; .globl _text; _text: .skip " PADDING);
                 static inline __attribute__((always_inline)) void step(void (*next)(void)) { next(); }
                 void work(void (*next)(void)) { step(next);
                     sink++; }' >kernel.c
           build() { mkdir -p $1/deep; gcc -g -O1 -fno-toplevel-reorder -nostdlib -static kernel.c -o $1/deep/vmlinux \
                         -DRELEASE="\"$2\"" -DPADDING="\"$3\"" -Wl,-e,_text,--build-id=0x$(printf "$4%.0s" {1..20})
                     nm -n $1/deep/vmlinux >$1/deep/System.map; }
           build build 6.6.0-board 64 77; build other 6.6.1 60 88"#,
    )
}

/// A kernel that was moved to [`TEXT`], with a sample at each address of `work`, as its own caller.
fn in_work(place: &Place, has_id: bool) -> Builder {
    let [text, work] =
        ["_text", "work"].map(|name| function(&place.path("build/deep/vmlinux"), name));
    let mut builder = Builder::empty();
    builder.feature(4, &sized_text("6.6.0-board")).kernel(TEXT);
    if has_id {
        builder.note_id("[kernel.kallsyms]", &[0x77; 20]);
    }
    for ip in work.map(|address| address - text.start + TEXT) {
        let chain = vec![context::KERNEL, ip, ip];
        builder.sample(|s| {
            (s.mode, s.ip, s.registers, s.callchain) = (misc::KERNEL, ip, vec![0], chain)
        });
    }
    builder
}

#[test]
fn vmlinux_gives_names_and_lines_if_it_is_the_recorded_kernels() {
    let place = kernels();
    for has_id in [true, false] {
        let read = |root| frames(&in_work(&place, has_id), in_detail(place.path(root)));
        let (samples, summary) = read("");
        // A return address belongs to the call before it.
        let after_call = "work kernel.c:5 < step kernel.c:3 < work kernel.c:4";
        assert!(samples.iter().any(|it| it == after_call), "{samples:#?}");
        assert_eq!(summary.contains("was not checked"), !has_id, "{summary}");
        assert_eq!(read("build/deep/vmlinux").0, samples);
        assert!(read("other").0.iter().all(|it| !it.contains("work")));
        assert!(read("other").1.contains("kernel frames have no names"));
    }
    place.run("mkdir proc; cp build/deep/System.map proc/kallsyms");
    assert_eq!(
        frames(&in_work(&place, true), in_detail(place.path(""))).0[0].split(' ').nth(1),
        Some("kernel.c:4")
    );
}

#[test]
fn a_system_map_gives_names_unless_its_name_is_another_releases() {
    let place = kernels();
    for (name, is_used) in
        [("System.map", true), ("System.map-6.6.0-board", true), ("System.map-6.6.1", false)]
    {
        place.run(&format!(
            "rm -rf root; mkdir -p root/boot; cp build/deep/System.map root/boot/{name}"
        ));
        let (samples, summary) = frames(&in_work(&place, true), in_detail(place.path("root")));
        assert_eq!(samples.iter().all(|it| it == "work < work"), is_used, "{name}");
        assert_eq!(summary.contains("was not checked"), is_used, "{summary}");
    }
}

#[test]
fn a_bpf_program_is_named_while_it_is_loaded() {
    let mut builder = Builder::new();
    for (len, name) in [(0x20, "bpf_prog_1_first"), (0x20, ""), (0x10, "bpf_prog_2_second")] {
        builder.kernel_code(MODULE, len, name);
        for ip in [MODULE + 4, MODULE + 0x18] {
            builder.sample(|s| (s.mode, s.ip, s.registers) = (misc::KERNEL, ip, vec![0]));
        }
    }
    let (first, second, none) = ("bpf_prog_1_first", "bpf_prog_2_second", "[kernel.kallsyms]");
    assert_eq!(frames(&builder, |_| {}).0, [first, first, none, none, second, none]);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a kernel that runs 32-bit programs: make test runs it"]
fn this_machine_gives_the_vdso_of_its_32_bit_tasks() {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let has_entry = |release: &str| {
        let mut builder = Builder::empty();
        builder.machine("x86_64").feature(4, &sized_text(release));
        builder.mmap(crate::builder::PID, [0x1000, 0x2000, 0], b"[vdso]");
        for ip in (0x1000..0x3000).step_by(8) {
            builder.sample(|s| {
                (s.ip, s.registers[0]) = (ip, 1);
                *s.register(perf_regs_uapi::x86::Reg::Ip) = ip;
            });
        }
        frames(&builder, |_| {}).0.iter().any(|it| it.starts_with("__kernel_vsyscall"))
    };
    assert!(has_entry(release.trim_end()) && !has_entry("another"));
}

/// Folded stacks get the kernel's names late: at the end, or once many frames wait for them.
#[test]
fn folded_stacks_have_the_kernels_names_however_many_frames_there_are() {
    let root = folder_with("proc/kallsyms", KALLSYMS.as_bytes());
    for count in [3, 3000] {
        let mut builder = booted_at(TEXT, MODULE);
        for index in 0..count {
            let mut chain = vec![context::KERNEL, MODULE + index % 0x40, TEXT + 0x1010];
            chain.extend([TEXT + 0x101 + index % 3; 60]);
            builder.sample(|s| {
                (s.mode, s.ip, s.registers, s.callchain) = (misc::KERNEL, chain[1], vec![0], chain)
            });
        }
        let folded = write(&builder.bytes(), options(root.path()), Format::Folded).unwrap();
        let expected = format!("{}[kernel.kallsyms];pcm_read {count}\n", "entry;".repeat(60));
        assert_eq!(folded.split_once(';').unwrap().1, expected);
    }
}
