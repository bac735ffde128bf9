//! What the kernel's log says: KUnit's results, and warnings.
use perf_regs_guest::Outcome;

use super::case::{Case, GUEST, KERNEL_LOG, Verdict};
use super::ktap;

const SUITE: &str = "# Subtest: perf_regs";
const EXPECTS_WARNING: &str = "expects a warning";

/// Whether a line of the log opens a warning, or a report of one of the kernel's checkers.
pub(super) fn is_warning(line: &str) -> bool {
    let signs = ["WARNING:", "BUG:", "UBSAN:", "Oops", "Kernel bug", "INFO: trying to register"];
    signs.iter().any(|sign| line.trim_start().starts_with(sign))
}

/// The KUnit cases in the log of a boot. If there are none, `expected` makes that a failure.
pub(super) fn kunit(log: &[String], expected: bool) -> Vec<Case> {
    let Some(start) = log.iter().position(|line| line.trim() == SUITE) else {
        return vec![match expected {
            true => Case::failed(GUEST, "the kernel's log has no KUnit results"),
            false => Case::new(
                "kunit",
                Verdict::Skipped,
                "only the test kernel with the Rust backend has the KUnit cases",
            ),
        }];
    };
    let mut cases = ktap::parse(log[start..].iter().map(String::as_str));
    for case in cases.iter_mut().filter(|case| !case.is_about_the_run()) {
        case.name.insert_str(0, "kunit_");
        if let Err(problem) = check_warnings(&case.messages) {
            case.verdict = Verdict::Failed;
            case.messages.insert(0, problem.to_owned());
        }
    }
    cases
}

/// A case must cause a warning exactly if it says that it will. The warning's backtrace then shows
/// whether the kernel can unwind through the Rust object.
fn check_warnings(lines: &[String]) -> Result<(), &'static str> {
    let expected = lines.iter().any(|line| line.ends_with(EXPECTS_WARNING));
    // x86 puts a question mark before an address that it only found lying on the stack.
    let mut frames = lines.iter().filter(|line| line.contains("+0x") && !line.starts_with('?'));
    let unwound = frames.any(|line| line.contains("perf_reg_value+"))
        && frames.any(|line| line.contains("kunit_try_run_case+"));
    match (expected, lines.iter().filter(|line| is_warning(line)).count()) {
        (false, 0) => Ok(()),
        (true, 1) if unwound => Ok(()),
        (true, 1) => Err("the warning's backtrace does not get through perf_reg_value to KUnit"),
        (true, 0) => Err("the kernel should have warned, and did not"),
        _ => Err("the kernel warned"),
    }
}

/// Fails for each warning of the boot that is not already in one of `cases`.
pub(super) fn unexplained(outcome: &Outcome, cases: &[Case]) -> Case {
    if outcome.log.is_empty() {
        return Case::new(KERNEL_LOG, Verdict::Skipped, "the guest cannot read /dev/kmsg");
    }
    // KUnit's own lines are judged by `kunit`, whether or not the filter kept its cases.
    let in_kunit = kunit(&outcome.log, false);
    let told = |line: &str| {
        cases
            .iter()
            .chain(&in_kunit)
            .flat_map(|case| &case.messages)
            .any(|message| message.contains(line.trim()))
    };
    let log = outcome.log.iter().chain(outcome.steps.iter().flat_map(|step| &step.log));
    let from_first: Vec<_> = log
        .skip_while(|line| !is_warning(line) || told(line))
        .take(40)
        .map(String::as_str)
        .collect();
    let (verdict, observed) = if from_first.is_empty() {
        (Verdict::Passed, "clean")
    } else {
        (Verdict::Failed, "a warning")
    };
    Case {
        observed: Some(observed.to_owned()),
        ..Case::new(KERNEL_LOG, verdict, &from_first.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WARNING: &str = "WARNING: CPU: 0\n perf_reg_value+0x1/0x2\n kunit_try_run_case+0x3/0x4\n";
    const DECLARED: &str = "    # one: expects a warning\n";

    fn log(before: &str, during: &str) -> Vec<String> {
        format!("Linux\n{before}    {SUITE}\n    1..1\n{during}    ok 1 one\n")
            .lines()
            .map(str::to_owned)
            .collect()
    }

    #[test]
    fn a_warning_fails_its_case_unless_declared() {
        let verdict = |during: &str| kunit(&log("", during), true)[0].verdict;
        assert_eq!(verdict(""), Verdict::Passed);
        assert_eq!(verdict(&[DECLARED, WARNING].concat()), Verdict::Passed);
        assert_eq!(verdict(WARNING), Verdict::Failed);
        assert_eq!(verdict(DECLARED), Verdict::Failed);
        assert_eq!(
            verdict(&[DECLARED, &WARNING.replace(" kunit", " ? kunit")].concat()),
            Verdict::Failed
        );
    }

    #[test]
    fn a_warning_outside_any_case_fails_the_log() {
        let verdict = |before| {
            unexplained(
                &Outcome { log: log(before, &[DECLARED, WARNING].concat()), ..Outcome::default() },
                &[],
            )
            .verdict
        };
        assert_eq!(verdict(""), Verdict::Passed);
        assert_eq!(
            verdict("BUG: sleeping function called from invalid context\n"),
            Verdict::Failed
        );
    }

    #[test]
    fn missing_results_are_never_a_pass() {
        assert_eq!(kunit(&[], true)[0].verdict, Verdict::Failed);
        assert_eq!(kunit(&[], false)[0].verdict, Verdict::Skipped);
    }
}
