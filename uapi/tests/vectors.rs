// SPDX-License-Identifier: MIT OR Apache-2.0

//! The names of vector registers, and their block in a dump.

use perf_regs_uapi::vector::{Kind, Request};
use perf_regs_uapi::{Arch, Dump, Endian, RegMask, Truncated};

fn parsed(arch: &str, text: &str) -> String {
    match Request::parse(Arch::from_name(arch).unwrap(), text) {
        Ok(Request { vectors: v, predicates: p }) => {
            format!("{} {} {} {}", v.mask, v.words, p.mask, p.words)
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn names_are_read_as_people_type_them() {
    for (arch, texts, expected) in [
        ("arm64", &["neon", " V\r\n", "v0-v31", "v0-15, v16-V31"][..], "0xffffffff 2 0x0 0"),
        ("arm64", &["sve", "z,p,ffr", "neon,SVE", "sve neon"], "0xffffffff 0 0x1ffff 0"),
        ("arm64", &["z1,v0,p2-p3"], "0x3 0 0xc 0"),
        ("x86_64", &["ymm", "avx", "xmm,ymm", "%ymm3"], "0xffff 4 0x0 0"),
        ("riscv64", &["v8-v11"], "0xf00 0 0x0 0"),
    ] {
        texts.iter().for_each(|text| assert_eq!(parsed(arch, text), expected, "{text}"));
    }
}

#[test]
fn a_wrong_name_gets_the_right_ones() {
    for wrong in ["", "z32", "z3-z1", "ffr0", "p-1", "ymm", "é"] {
        assert!(
            parsed("arm64", wrong).ends_with("arm64 has v0-v31, z0-z31, p0-p15, ffr"),
            "{wrong}"
        );
    }
    assert_eq!(parsed("i386", "xmm"), "no vector register of i386 can be sampled");
}

#[test]
fn a_block_gives_each_register_by_number() {
    let request = Request::parse(Arch::from_name("arm64").unwrap(), "z1,z4,ffr").unwrap();
    let read = |words: &[u64], check: &dyn Fn(Result<Dump, Truncated>)| {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
        check(Dump::parse(&bytes, RegMask::bit(32), Endian::Big).map(|(dump, _)| dump));
    };
    read(&[6, 0x1000, 2, 2, 1, 1, 10, 11, 40, 41, 7], &|dump| {
        let list = |kind| -> Vec<_> {
            let all = dump.unwrap().vectors().unwrap().iter(kind, &request);
            all.map(|(number, words)| (number, words.iter().collect::<Vec<_>>())).collect()
        };
        assert_eq!(list(Kind::Vector), [(1, vec![10, 11]), (4, vec![40, 41])]);
        assert_eq!(list(Kind::Predicate), [(16, vec![7])]);
        assert!(dump.unwrap().iter().eq([(32, 0x1000)]));
    });
    read(&[6, 0x1000, 0, 0, 0, 0], &|dump| assert!(dump.unwrap().vectors().unwrap().is_empty()));
    read(&[2, 0x1000, 0, 0, 0, 0], &|dump| assert_eq!(dump.unwrap().vectors(), None));
    read(&[6, 0x1000, u64::MAX, 2, 0, 0, 1], &|dump| assert_eq!(dump, Err(Truncated)));
}
