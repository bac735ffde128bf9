//! Finding the right binary, and doing without.

use std::fs;
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSection, ObjectSymbol};
use perf_regs_unwind::Stop;
use tempfile::tempdir;

use crate::builder::{Attr, Builder};
use crate::{
    Unwound, WHOLE, X86_64, build_id, find, fixtures, folder_with, id_path, options, program,
    recording, returns, unwinder,
};

fn another_build() -> Vec<u8> {
    let mut binary = program(X86_64);
    let at = find(&binary, &build_id());
    binary[at] ^= 1;
    binary
}

fn objcopy(folder: &Path, arguments: &[&str]) {
    assert!(
        Command::new("objcopy").current_dir(folder).args(arguments).status().unwrap().success()
    );
}

#[test]
fn a_missing_binary_is_named() {
    let unwound = Unwound::with(&recording(X86_64), options(tempdir().unwrap().path()));
    assert_eq!(unwound.usual(), ("[x86_64-x86-64]", Some(Stop::BinaryNotFound)));
    unwound.assert_reports("binary not found; remedy: pass --sysroot");
    unwound.assert_reports("/x86_64-x86-64\n");
}

#[test]
fn another_build_is_reported_and_not_used() {
    let folder = folder_with(X86_64, &another_build());
    let mut options = options(folder.path());
    let unwound = Unwound::with(&recording(X86_64), options.clone());
    assert_eq!(unwound.usual(), ("[x86_64-x86-64]", Some(Stop::WrongBuildId)));

    options.sysroots.push(fixtures());
    let unwound = Unwound::with(&recording(X86_64), options);
    assert_eq!(unwound.usual(), (WHOLE, None));
    unwound.assert_reports(&format!("{} was not used", folder.path().join(X86_64).display()));
}

#[test]
fn a_sysroot_is_searched_by_the_recorded_path_and_only_for_the_right_machine() {
    let data = Builder::new().leaf().bytes();
    for (pair, stop) in [(X86_64, None), ("arm64-aarch64", Some(Stop::BinaryNotFound))] {
        let folder = folder_with("opt/x86_64-x86-64", &program(pair));
        let data = [&data[..], &Builder::empty().machine("x86_64").records].concat();
        assert_eq!(Unwound::with(&data, options(folder.path())).usual().1, stop);
    }
}

#[test]
fn perfs_cache_supplies_the_binary() {
    let cache = folder_with(&format!("{}/elf", id_path()), &program(X86_64));
    let mut options = options(tempdir().unwrap().path());
    options.build_id_cache = Some(cache.path().into());
    assert_eq!(Unwound::with(&recording(X86_64), options).usual(), (WHOLE, None));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an objcopy for x86-64")]
fn a_debug_file_names_the_functions_of_a_stripped_binary() {
    let folder = folder_with(X86_64, &program(X86_64));
    let (root, data) = (folder.path(), recording(X86_64));
    let leaf =
        || Unwound::with(&data, options(root)).usual().0.rsplit(';').next().unwrap().to_owned();
    objcopy(root, &["--only-keep-debug", "--compress-debug-sections", X86_64, "linked.debug"]);
    objcopy(root, &["--strip-all", "--add-gnu-debuglink=linked.debug", X86_64]);
    assert_eq!(leaf(), "leaf");

    let by_id = root.join(format!("usr/lib/debug/{}.debug", id_path()));
    fs::create_dir_all(by_id.parent().unwrap()).unwrap();
    fs::rename(root.join("linked.debug"), &by_id).unwrap();
    let mut inline = options(root);
    inline.inline = true;
    assert!(Unwound::with(&data, inline).usual().0.ends_with("middle;inlined;inner;leaf"));

    fs::write(by_id, another_build()).unwrap();
    assert_eq!(leaf(), nameless(X86_64, "leaf"));
}

/// Without its table, the program has neither that nor frame pointers.
#[test]
fn x86_code_without_tables_is_read() {
    for pair in [X86_64, "i386-i386"] {
        let mut binary = program(pair);
        let at = find(&binary, b".eh_frame\0");
        binary[at] = b'_';
        let unwound = Unwound::with(&recording(pair), options(folder_with(pair, &binary).path()));
        assert!(unwound.usual().0.ends_with("inner;leaf") && WHOLE.ends_with(unwound.usual().0));
        assert!(pair != X86_64 || unwound.usual() == (WHOLE, None), "{:?}", unwound.usual());
    }
}

#[test]
fn without_tables_or_readable_code_no_frame_is_invented() {
    let mut binary = program(X86_64);
    let file = object::File::parse(&binary[..]).unwrap();
    let table = file.section_by_name(".eh_frame").unwrap().file_range().unwrap().0;
    let (text, inner) =
        (file.section_by_name(".text").unwrap(), file.symbol_by_name("inner").unwrap());
    let code = text.file_range().unwrap().0 + inner.address() - text.address();
    let size = inner.size() as usize;
    binary[table as usize..][..4].fill(0);
    // Traps in place of the prologue and of the return.
    binary[code as usize] = 0xcc;
    binary[code as usize + size - 1] = 0xcc;
    let unwound = Unwound::with(&recording(X86_64), options(folder_with(X86_64, &binary).path()));
    assert_eq!(unwound.usual(), ("inner;leaf", Some(Stop::NoUnwindTable)));
    unwound.assert_reports("remedy: compile with -fasynchronous-unwind-tables");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an objcopy for x86-64")]
fn mini_debug_info_names_the_functions_of_a_stripped_binary() {
    let folder = folder_with(X86_64, &program(X86_64));
    let root = folder.path();
    objcopy(root, &["--only-keep-debug", "--strip-symbol=middle", X86_64, "mini"]);
    assert!(Command::new("xz").arg(root.join("mini")).status().unwrap().success());
    objcopy(root, &["--strip-all", "--add-section=.gnu_debugdata=mini.xz", X86_64]);
    let unwound = Unwound::with(&recording(X86_64), options(root));
    assert_eq!(unwound.usual(), (&WHOLE.replace("middle", &nameless(X86_64, "middle"))[..], None));
}

#[test]
fn stripped_mips_and_thumb_code_unwinds() {
    for pair in ["mips-o32", "mips64el-n64", "arm64-aarch32"] {
        let mut binary = program(pair);
        let at = find(&binary, b".symtab");
        binary[at] = b'_';
        let unwound = Unwound::with(&recording(pair), options(folder_with(pair, &binary).path()));
        let names: Vec<_> = WHOLE.split(';').map(|name| nameless(pair, name)).collect();
        assert_eq!(unwound.usual(), (&names.join(";")[..], None));
        unwound.assert_reports(&format!("{pair}; pass --sysroot with the build folder"));
    }
}

/// What a function is called if its symbol is gone.
fn nameless(pair: &str, function: &str) -> String {
    let binary = program(pair);
    let address =
        object::File::parse(&binary[..]).unwrap().symbol_by_name(function).unwrap().address();
    format!("[{pair}+{:#x}]", address & !1)
}

#[test]
fn a_binary_still_has_its_lines_after_hundreds_of_others() {
    let (folder, mut b) = (tempdir().unwrap(), Builder::new());
    let (event, code) = (b.event("task-clock", Attr::default()), b.code);
    b.chain(event, &returns()[3..]);
    for pid in 1000..1300 {
        fs::write(folder.path().join(pid.to_string()), program(X86_64)).unwrap();
        b.fork(pid, pid).mmap(pid, code, format!("/{pid}").as_bytes()).leaf_of(pid, pid);
    }
    let mut unwinder = unwinder(b.leaf(), |options| {
        options.sysroots.push(folder.path().into());
        options.lines = true;
    });
    let mut lines = Vec::new();
    while let Some(trace) = unwinder.next_trace().unwrap() {
        lines.push(trace.frames().map(|frame| frame.line).collect::<Vec<_>>());
    }
    assert_eq!(lines[1].iter().flatten().count(), 5);
    assert_eq!(lines[301], lines[1]);
}
