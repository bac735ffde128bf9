//! The names of inlined C++ functions.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use object::{Object, ObjectSegment, ObjectSymbol};

use crate::builder::{Attr, Builder, PID};
use crate::unwinder;

/// The name of every frame at any address of `main`, in `scopes.cpp` built with these flags.
fn names(flags: &[&str]) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scopes");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/scopes.cpp");
    let mut compiler = Command::new("x86_64-linux-gnu-g++");
    assert!(
        compiler
            .args(["-O2", "-g", source])
            .args(flags)
            .arg("-o")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    let bytes = fs::read(path).unwrap();
    let file = object::File::parse(&bytes[..]).unwrap();
    let main = file.symbol_by_name("main").unwrap();

    let mut b = Builder::empty();
    let event = b.event("faults", Attr::default());
    for segment in file.segments() {
        b.mmap(PID, [segment.address(), segment.size(), segment.file_range().0], b"/scopes");
    }
    for address in main.address()..main.address() + main.size() {
        b.chain(event, &[address]);
    }
    let mut unwinder =
        unwinder(&b, |it| (it.sysroots, it.inline) = (vec![folder.path().into()], true));
    let mut names = BTreeSet::new();
    while let Some(trace) = unwinder.next_trace().unwrap() {
        names.extend(trace.frames().map(|frame| frame.name.to_owned()));
    }
    names
}

#[test]
#[ignore = "needs g++ for x86-64: make test runs it"]
fn inlined_methods_and_lambdas_keep_their_scopes() {
    let expected = [
        "(anonymous namespace)::Mesh::area",
        "(anonymous namespace)::Ring::area",
        "(anonymous namespace)::Ring::area::{unnamed:19:COLUMN}::operator()",
        "main",
    ];
    // Versions of gcc differ in which bracket they take for a lambda's place.
    let plain = |name: &String| name.replace(":14}", ":COLUMN}").replace(":15}", ":COLUMN}");
    for flags in [&[][..], &["-flto"], &["-gdwarf-4"]] {
        assert_eq!(Vec::from_iter(names(flags).iter().map(plain)), expected, "with {flags:?}");
    }
}
