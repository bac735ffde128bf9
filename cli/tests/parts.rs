//! `tools/parts.sh`, which runs the parts of `make test` and remembers those of `make test-all`.

mod support;

use std::path::Path;

use support::{Ran, run, shell};

fn parts(folder: &Path, script: &str) -> Ran {
    let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/parts.sh");
    let script = format!("set +e -o pipefail; . \"$0\"; {script}; conclude");
    run(shell(folder, &script).arg(library))
}

#[test]
fn counts_add_up_and_any_failure_fails_the_run() {
    let script = "check true; check echo '3 passed, 0 failed, 2 skipped'; skip no tool";
    for lanes in [1, 2] {
        let script = format!("lanes={lanes}; {script}");
        parts(Path::new("/"), &script).is(0, "\n4 passed, 0 failed, 3 skipped\n");
        let ran = parts(Path::new("/"), &format!("{script}; check false"));
        ran.is(1, "Failed: false\n").is(1, "\n4 passed, 1 failed, 3 skipped\n");
    }
}

#[test]
fn only_a_part_that_passed_with_the_same_inputs_is_not_run_again() {
    let folder = tempfile::tempdir().unwrap();
    let runs = |inputs: &str| {
        let script = format!(
            "memory=. inputs={inputs}; good() {{ echo >>good; }}; bad() {{ echo >>bad; false; }}
             check good; check bad"
        );
        parts(folder.path(), &script).is(1, "\n1 passed, 1 failed, 0 skipped\n");
        ["good", "bad"].map(|name| std::fs::read(folder.path().join(name)).unwrap().len())
    };
    assert_eq!(["a", "a", "b", "a"].map(runs), [[1, 1], [1, 2], [2, 3], [2, 4]]);
}
