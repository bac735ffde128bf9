//! Totals, and the JUnit report.

use std::fmt;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::{Case, Verdict};

/// How many cases ended each way. It prints as the suite's last line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Those that passed.
    pub passed: usize,
    /// Those that failed.
    pub failed: usize,
    /// Those that could not run.
    pub skipped: usize,
}

impl Totals {
    /// Counts `cases`.
    pub fn of(cases: &[Case]) -> Self {
        let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
        Self {
            passed: count(Verdict::Passed),
            failed: count(Verdict::Failed),
            skipped: count(Verdict::Skipped),
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

/// JUnit XML with a suite for each target. `repeat` gives the command that runs a case again.
pub fn junit(cases: &[Case], repeat: impl Fn(&Case) -> String) -> Result<String> {
    let mut report = Report::new("perf-regs");
    for cases in cases.chunk_by(|a, b| a.target == b.target) {
        let mut suite = TestSuite::new(cases[0].target);
        for case in cases {
            let mut status = match case.verdict {
                Verdict::Passed => TestCaseStatus::success(),
                Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
                Verdict::Skipped => TestCaseStatus::skipped(),
            };
            status.set_message(case.messages.first().map_or("", String::as_str));
            if case.verdict == Verdict::Failed {
                status.set_description(format!(
                    "{}\nRepeat with: {}",
                    case.messages.join("\n"),
                    repeat(case)
                ));
            }
            let mut entry = TestCase::new(case.title(), status);
            entry.set_classname(case.target);
            suite.add_test_case(entry);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guests_text_stays_text() {
        let case = Case { target: "mips", ..Case::failed("a<b", "</failure> & \"x\"\u{1}") };
        let xml = junit(&[case], |_| "again".to_owned()).unwrap();
        assert!(xml.contains("name=\"a&lt;b\"") && xml.contains("failures=\"1\""), "{xml}");
        assert_eq!((xml.matches("</failure>").count(), xml.contains('\u{1}')), (1, false), "{xml}");
    }
}
