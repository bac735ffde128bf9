//! `patch`, on the files of real kernels that it reads and changes.

mod support;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use perf_regs_kernel_build::user_tree::Plan;
use perf_regs_kernel_build::{Overlay, Version};
use support::tree::{CORE, assert_state, debian, edit, kernel_build, state, tree};
use support::{INSTALLED, downloads, perf_regs, run, shell};

const PATCH: &[&str] = &["patch", "."];
const REVERT: &[&str] = &["patch", ".", "--revert"];

/// Gives `tree` the patches of release 0.1.0, with their record, a file that has changed since, and
/// one that is gone.
fn patch_as_released(tree: &Path, version: &Version) {
    patch_with_released(tree, &["common", version.name]);
}

fn patch_with_released(tree: &Path, parts: &[&str]) {
    let mut overlay = Overlay::default();
    for part in parts {
        let diff = fs::read(kernel_build().join(format!("released/0.1.0-{part}.diff"))).unwrap();
        overlay.patches.add(format!("{part}.patch"), diff);
    }
    for name in ["Kconfig", "gone/old.rs"] {
        overlay.files.add(Path::new(Overlay::HOME).join(name), b"old\n".as_slice());
    }
    Plan::new(tree, &overlay).unwrap().apply().unwrap();
}

/// From whatever `upset` makes of a stock tree, either command must give its exact result.
fn check_both_ways_out(tree: &Path, cases: &[&str], upset: impl Fn(&str)) {
    let stock = state(tree);
    perf_regs(tree, PATCH).is(0, "Patched");
    let patched = state(tree);
    perf_regs(tree, REVERT).is(0, "Reverted");
    for case in cases {
        upset(case);
        perf_regs(tree, PATCH).is(0, "atched");
        assert_state(tree, &patched, &format!("patch after {case}"));
        perf_regs(tree, REVERT).is(0, "Reverted");
        upset(case);
        perf_regs(tree, REVERT).is(0, "");
        assert_state(tree, &stock, &format!("revert after {case}"));
    }
}

fn check_round_trip(tree: &Path) -> String {
    let before = state(tree);
    perf_regs(tree, ["patch", ".", "--dry-run"]).is(0, &format!("modify {CORE}"));
    assert_state(tree, &before, "a dry run");

    let said = perf_regs(tree, PATCH).is(0, "Patched").stderr.clone();
    let after = state(tree);
    assert_ne!(after, before);
    assert_eq!(perf_regs(tree, PATCH).is(0, "already patched").stdout, "");
    assert_state(tree, &after, "a second run");

    perf_regs(tree, REVERT).is(0, "Reverted");
    assert_state(tree, &before, "revert");
    perf_regs(tree, REVERT).is(0, "not patched");

    perf_regs(tree, PATCH).is(0, "Patched");
    run(&mut shell(tree, "rm -r kernel/events/perf_regs include/linux/perf_regs_rust*")).is(0, "");
    perf_regs(tree, REVERT).is(0, "Reverted");
    assert_state(tree, &before, "revert without the record");
    said
}

#[test]
#[ignore = "needs the kernels' source: make test runs it"]
fn patching_is_repeatable_and_reverts_exactly() {
    for version in INSTALLED {
        let said = check_round_trip(debian(version).path());
        assert_eq!(said.contains("Left out branch stacks"), version.name == "6.1", "{said}");
    }
}

#[test]
#[ignore = "downloads kernels: make test-all runs it"]
fn extended_newer_series_and_other_sublevels_get_every_part() {
    for (release, source) in downloads() {
        let said = check_round_trip(tree(&source).path());
        assert!(!said.contains("Left out") && !said.contains("Warning"), "{release}: {said}");
    }
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn whatever_git_leaves_can_be_patched_and_reverted() {
    let folder = debian(&Version::ALL[0]);
    let tree = folder.path();
    let git = |script: &str| {
        let mut git = shell(
            tree,
            &format!("git() {{ command git -c user.name=a -c user.email=a@b \"$@\"; }}; {script}"),
        );
        run(&mut git).is(0, "");
    };
    // Debian's source ignores everything at the top, for the sake of its packaging.
    git("sed -i '/^\\/\\*$/d' .gitignore; git init -q; git add -f .; git commit -qm stock");
    let cases = [
        "git stash",
        "git stash -u",
        "git clean -fdx",
        "git clean -fd",
        "git clean -fdX",
        "git checkout kernel/events/core.c",
        "git checkout init arch/mips; git clean -fdx",
    ];
    check_both_ways_out(tree, &cases, |case| {
        perf_regs(tree, PATCH).is(0, "Patched");
        git(case);
    });
    check_both_ways_out(tree, &cases[2..4], |case| {
        patch_as_released(tree, &Version::ALL[0]);
        git(case);
    });
}

#[test]
#[ignore = "needs the kernels' source: make test runs it"]
fn a_tree_of_the_first_release_is_upgraded_and_reverted() {
    for version in INSTALLED {
        let tree = debian(version);
        let cases = ["true", "rm -r kernel/events/perf_regs"];
        check_both_ways_out(tree.path(), &cases, |case| {
            patch_as_released(tree.path(), version);
            run(&mut shell(tree.path(), case)).is(0, "");
        });
    }
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn a_tree_of_the_second_release_is_upgraded_and_reverted() {
    let tree = debian(&Version::ALL[0]);
    let cases = ["true", "rm -r kernel/events/perf_regs", "rm kernel/events/perf_regs/files"];
    check_both_ways_out(tree.path(), &cases[..2], |case| {
        patch_with_released(tree.path(), &["second"]);
        run(&mut shell(tree.path(), case)).is(0, "");
    });
    check_both_ways_out(tree.path(), &cases[2..], |case| {
        perf_regs(tree.path(), PATCH).is(0, "Patched");
        run(&mut shell(tree.path(), case)).is(0, "");
    });
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn a_users_own_patch_beside_ours_stays_and_so_does_its_edit() {
    let folder = debian(&Version::ALL[0]);
    let tree = folder.path();
    let mine = "kernel/events/perf_regs/patches/0999-mine.patch";
    let keep_a_patch = format!(
        "cp fs/exec.c old; sed -i '2a /* mine */' fs/exec.c; mkdir -p $(dirname {mine})
         diff -u --label a/fs/exec.c --label b/fs/exec.c old fs/exec.c >{mine} || rm old"
    );
    run(&mut shell(tree, &keep_a_patch)).is(0, "");
    check_both_ways_out(tree, &["true", "rm kernel/events/perf_regs/files"], |case| {
        perf_regs(tree, PATCH).is(0, "Patched");
        run(&mut shell(tree, case)).is(0, "");
    });
    run(&mut shell(tree, &format!("grep mine fs/exec.c {mine}"))).is(0, "patch:+/* mine */");
    run(&mut shell(tree, "grep mine fs/exec.c")).is(0, "/* mine */");
}

/// The three drivers as Linux 6.18.15 has them judge a branch only by where it goes.
#[test]
#[ignore = "downloads kernels: make test-all runs it"]
fn extended_no_patched_tree_shows_where_the_kernel_returned_from() {
    for (release, source) in downloads() {
        let tree = tree(&source);
        perf_regs(tree.path(), PATCH).is(0, "Patched");
        for driver in ["intel/lbr.c", "amd/lbr.c", "amd/brs.c"] {
            let code =
                fs::read_to_string(tree.path().join("arch/x86/events").join(driver)).unwrap();
            let tests = ["kernel_ip(from)", "kernel_ip(cpuc->lbr_entries[i].from)"];
            assert!(tests.iter().any(|test| code.contains(test)), "{release}: {driver}");
        }
    }
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn a_killed_run_can_be_finished_or_reverted() {
    let folder = debian(&Version::ALL[0]);
    let tree = folder.path();
    // What is under way, the system call that is fatal, and the file that it is made on.
    let cases = [
        "patch chown kernel/events/perf_regs/files.perf-regs-draft",
        "patch rename init/Kconfig.perf-regs-draft",
        "upgrade chown include/linux/sched.h.perf-regs-draft",
        "upgrade rename include/linux/sched.h.perf-regs-draft",
        "upgrade rename kernel/events/perf_regs/Kconfig.perf-regs-draft",
        "revert rename init/Kconfig.perf-regs-draft",
        "revert unlink kernel/events/perf_regs/uapi/lib.rs",
    ];
    check_both_ways_out(tree, &cases, |case| {
        let [what, call, file] = case.split(' ').collect::<Vec<_>>().try_into().unwrap();
        match what {
            "upgrade" => patch_as_released(tree, &Version::ALL[0]),
            "revert" => drop(perf_regs(tree, PATCH).is(0, "Patched")),
            _ => {}
        }
        let mut strace = Command::new("strace");
        strace.args(["-e", &format!("inject=/{call}:signal=KILL"), "-P"]).arg(tree.join(file));
        strace.arg(env!("CARGO_BIN_EXE_perf-regs")).arg("patch").arg(tree);
        strace.args((what == "revert").then_some("--revert"));
        let log = String::from_utf8(strace.output().unwrap().stderr).unwrap();
        assert!(log.contains("+++ killed by SIGKILL"), "{case} ran to its end");
    });
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn files_keep_their_owner_and_mode() {
    let folder = debian(&Version::ALL[0]);
    let (tree, core) = (folder.path(), folder.path().join(CORE));
    // Only root can give files away. For anybody else this checks the mode.
    for path in [CORE, "kernel/events"] {
        chown(tree.join(path), Some(1234), Some(5678)).ok();
    }
    fs::set_permissions(&core, fs::Permissions::from_mode(0o676)).unwrap();
    let facts = |path: &Path| fs::metadata(path).map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
    let before = facts(&core);

    perf_regs(tree, PATCH).is(0, "Patched");
    assert_eq!(facts(&core), before);
    let (user, group, _) = facts(&tree.join(Overlay::HOME).join("arch/lib.rs"));
    assert_eq!((user, group), (before.0, before.1));
    perf_regs(tree, REVERT).is(0, "Reverted");
    assert_eq!(facts(&core), before);
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn a_conflict_or_a_changed_interface_changes_nothing() {
    for (file, from, to, message) in [
        (
            CORE,
            "PERF_PMU_CAP_EXTENDED_REGS) &&",
            "MINE) &&",
            "vg-on-software-events.patch conflicts",
        ),
        ("include/linux/perf_regs.h", "(u64 mask)", "(u64 mask, bool simd)", "would not build"),
    ] {
        let tree = debian(&Version::ALL[0]);
        edit(&tree.path().join(file), from, to);
        let before = state(tree.path());
        perf_regs(tree.path(), PATCH).is(2, message).is(2, file);
        assert_state(tree.path(), &before, message);
    }
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn a_newer_kernel_is_tried_and_keeps_a_fix_that_it_has_gained() {
    let folder = debian(&Version::ALL[0]);
    let tree = folder.path();
    edit(&tree.join("Makefile"), "\nVERSION = 6", "\nVERSION = 9");
    edit(&tree.join("arch/mips/kernel/proc.c"), "watch_reg_count; i++", "watch_reg_use_cnt; i++");
    let before = state(tree);
    perf_regs(tree, REVERT).is(0, "not patched");
    perf_regs(tree, PATCH).is(0, "Linux 9.12 has not been tested").is(0, "Patched");
    perf_regs(tree, REVERT).is(0, "Reverted");
    assert_state(tree, &before, "revert");
}

#[test]
#[ignore = "needs the kernel's source: make test runs it"]
fn the_users_own_edits_survive() {
    let tree = debian(&Version::ALL[0]);
    let (tree, core, ours) =
        (tree.path(), tree.path().join(CORE), tree.path().join(Overlay::HOME).join("arch/lib.rs"));
    let original = fs::read_to_string(&core).unwrap();
    perf_regs(tree, PATCH).is(0, "Patched");
    edit(&core, "Performance events core code", "Mine");
    let is_refused = |message| {
        let before = state(tree);
        for arguments in [PATCH, REVERT] {
            perf_regs(tree, arguments).is(2, message);
            assert_state(tree, &before, message);
        }
    };

    edit(&ours, "no_std", "mine");
    is_refused("lib.rs has been edited");
    fs::remove_file(ours).unwrap();
    edit(&core, "perf_regs_dump_user(handle", "perf_regs_dump_user(mine");
    is_refused("core.c: undo your edits at and beside the lines with");
    edit(&core, "perf_regs_dump_user(mine", "perf_regs_dump_user(handle");

    perf_regs(tree, REVERT).is(0, "Reverted");
    assert!(
        fs::read_to_string(core).unwrap()
            == original.replace("Performance events core code", "Mine")
    );
}
