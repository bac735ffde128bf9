//! Finding binaries and what was stripped from them wherever a build leaves them.
#![cfg(target_arch = "x86_64")]

use std::fs;

use perf_regs_unwind::Stop;

use crate::builder::{Builder, PID};
use crate::made::{Place, frames, function, in_detail, mapped};
use crate::{Unwound, WHOLE, addresses, options};

/// The stack of the sample in the leaf, with inlined functions, from these sysroots.
fn stack(place: &Place, recording: &Builder, sysroots: &[&str]) -> (String, Option<Stop>) {
    let mut options = options(place.0.path());
    (options.sysroots, options.inline) = (sysroots.iter().map(|it| place.path(it)).collect(), true);
    let unwound = Unwound::with(&recording.bytes(), options);
    (unwound.usual().0.to_owned(), unwound.usual().1)
}

fn in_full() -> (String, Option<Stop>) {
    (WHOLE.replace("inner", "inlined;inner"), None)
}

const WITHOUT_ID: &str = r"LC_ALL=C sed 's/GNU\x00/own\x00/' $TINY";
const STRIPPED: &str = "mkdir -p root/opt; app=root/opt/x86_64-x86-64; strip $TINY -o $app";

#[test]
fn a_binary_is_found_by_its_build_id_at_any_depth_and_under_any_name() {
    let place = Place::new(
        "mkdir -p build/a/b/c; ln -s .. build/a/circle; mkfifo build/pipe
         objcopy --only-keep-debug $TINY build/x86_64-x86-64; cp $TINY build/a/b/c/other.elf",
    );
    for sysroot in ["build", "build/a/b/c/other.elf"] {
        assert_eq!(stack(&place, Builder::new().leaf(), &[sysroot]), in_full(), "{sysroot}");
    }
    place.run("cp /bin/true build/a/b/c/other.elf");
    assert_eq!(stack(&place, Builder::new().leaf(), &["build"]).1, Some(Stop::BinaryNotFound));
}

#[test]
fn the_richest_copy_gives_the_names() {
    let place = Place::new(&format!(
        "{STRIPPED}; mkdir -p names/opt build/src
         strip --strip-debug $TINY -o names/opt/x86_64-x86-64; cp $TINY build/src/unstripped"
    ));
    assert_eq!(stack(&place, Builder::new().leaf(), &["root", "names"]), (WHOLE.into(), None));
    for order in [["root", "names", "build"], ["names", "build", "root"]] {
        assert_eq!(stack(&place, Builder::new().leaf(), &order), in_full(), "{order:?}");
    }
}

/// These places work without a build id, and so without looking through a folder.
#[test]
fn a_debug_file_is_found_where_yocto_and_others_put_it() {
    for name in ["opt/.debug/x86_64-x86-64", "usr/lib/debug/opt/x86_64-x86-64.debug"] {
        let place = Place::new(&format!(
            "{WITHOUT_ID} >plain; TINY=plain; {STRIPPED}
             mkdir -p $(dirname root/{name}); objcopy --only-keep-debug plain root/{name}
             objcopy --add-gnu-debuglink=root/{name} $app"
        ));
        let mut recording = Builder::empty();
        assert_eq!(stack(&place, recording.program(PID).leaf(), &["root"]), in_full(), "{name}");
        place.run(&format!("echo >>root/{name}"));
        assert!(!stack(&place, &recording, &["root"]).0.contains("leaf"), "{name}");
    }
}

#[test]
fn without_a_build_id_an_unstripped_copy_must_have_the_same_code() {
    let place = Place::new(&format!(
        "mkdir -p build/src; {WITHOUT_ID} >build/src/x86_64-x86-64_unstripped
         TINY=build/src/*; {STRIPPED}"
    ));
    let mut recording = Builder::empty();
    assert_eq!(stack(&place, recording.program(PID).leaf(), &["root", "build"]), in_full());

    let copy = place.path("build/src/x86_64-x86-64_unstripped");
    let mut bytes = fs::read(&copy).unwrap();
    bytes[(addresses()[0] - recording.code[0] + recording.code[2]) as usize] ^= 1;
    fs::write(copy, bytes).unwrap();
    assert!(!stack(&place, &recording, &["root", "build"]).0.contains("leaf"));
}

#[test]
fn an_absolute_link_in_a_sysroot_means_the_sysroots_file() {
    let place = Place::new(
        "mkdir -p root/opt root/bin; cp $TINY root/bin/true; ln -s /bin/true root/opt/x86_64-x86-64",
    );
    assert_eq!(stack(&place, Builder::empty().program(PID).leaf(), &["root"]), in_full());
}

#[test]
#[ignore = "needs zip: make test runs it"]
fn each_library_in_an_apk_is_found_by_its_offset_or_its_name() {
    let place = Place::new(
        "mkdir -p root/data lib; cp /bin/true lib/first.so; cp $TINY lib/tiny.so; seq 999 >text
         zip -q root/data/base.apk text; zip -q0 root/data/base.apk lib/first.so lib/tiny.so",
    );
    let apk = fs::read(place.path("root/data/base.apk")).unwrap();
    let start = |name| crate::find(&apk, &fs::read(place.path(name)).unwrap()) as u64;
    let [address, size, offset] = Builder::empty().code;
    for (path, offset) in
        [("/data/base.apk", start("lib/tiny.so") + offset), ("/data/base.apk!/lib/tiny.so", offset)]
    {
        let mut recording = Builder::empty();
        recording.mmap(PID, [0x1000, 0x1000, start("lib/first.so")], b"/data/base.apk");
        recording.mmap(PID, [address, size, offset], path.as_bytes()).leaf();
        assert_eq!(stack(&place, &recording, &["root"]), in_full(), "{path}");
        let mut unwinder = crate::unwinder(&recording, in_detail(place.path("root")));
        let leaf = unwinder.next_trace().unwrap().unwrap().frames().next().unwrap();
        assert_eq!(leaf.module, "/data/base.apk!/lib/tiny.so");
    }
}

#[test]
fn split_dwarf_is_read_from_dwo_files_and_from_their_package() {
    for version in [4, 5] {
        let place = Place::new(&format!(
            "mkdir -p build root far/away; cd build
             echo 'extern volatile long sink;
                   static inline void hot(long n) {{ while (n--) sink += n; }}
                   int main(int count) {{ hot(count); }}' >app.c
             echo 'volatile long sink; void other(void) {{}}' >other.c
             gcc -O2 -g -gdwarf-{version} other.c app.c -o whole
             gcc -O2 -g -gdwarf-{version} -gsplit-dwarf -c other.c app.c; gcc other.o app.o -o ../root/app"
        ));
        let (mut recording, event) = mapped(&place.path("root/app"), "/app");
        for address in function(&place.path("root/app"), "main") {
            recording.chain(event, &[address]);
        }
        let read = |sysroots: &[&str]| {
            frames(&recording, |options| {
                in_detail(place.path("root"))(options);
                options.sysroots.splice(..0, sysroots.iter().map(|it| place.path(it)));
            })
        };
        place.run("mkdir whole; mv build/whole whole/app");
        let expected = read(&["whole"]).0;
        assert!(expected.contains(&"hot app.c:2 < main app.c:3".into()), "{expected:?}");
        assert_eq!(read(&[]).0, expected);

        // binutils' packer knows only DWARF 4.
        if version == 4 {
            place.run("dwp build/*.dwo -o far/app.dwp; mv build gone");
        } else {
            place.run("mv build/*.dwo far/away");
        }
        assert_eq!(read(&["far"]).0, expected);
        assert!(read(&[]).1.contains("/app has split DWARF"));
    }
}

#[test]
fn mini_debug_info_may_have_the_unwind_table() {
    let place = Place::new(
        r#"echo '.cfi_sections .debug_frame
                 .globl _start; .type _start, @function; .type odd, @function
                 _start: .cfi_startproc; .cfi_undefined rip; call odd; .cfi_endproc; .size _start, 5
                 odd: .cfi_startproc; .cfi_def_cfa_offset 24; ud2; .cfi_endproc; .size odd, 2' >app.s
           gcc -nostdlib -static app.s -o full; mkdir bare root; strip full -o bare/app
           objcopy --only-keep-debug full mini; xz mini
           objcopy --add-section=.gnu_debugdata=mini.xz bare/app root/app"#,
    );
    let odd = function(&place.path("full"), "odd").start;
    let (mut recording, _) = mapped(&place.path("full"), "/app");
    recording.sample(|it| {
        (it.ip, *it.register(perf_regs_uapi::x86::Reg::Ip)) = (odd, odd);
        it.stack = crate::builder::words(&[0, 0, odd, 0]);
    });
    assert_eq!(stack(&place, &recording, &["root"]), ("_start;odd".into(), None));
    assert!(!stack(&place, &recording, &["bare"]).0.contains(';'));
}
