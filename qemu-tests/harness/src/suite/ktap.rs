//! Reads one level of KTAP: a plan, then results, each after its own diagnostics.

use super::case::{Case, GUEST, Verdict};

/// The cases in `lines`. Output that is cut off or garbled adds a failed case that says so.
pub(super) fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<Case> {
    let mut lines = lines.into_iter().map(str::trim);
    let Some(planned) = lines.find_map(|line| line.strip_prefix("1..")?.parse::<usize>().ok())
    else {
        return vec![Case::failed(
            GUEST,
            "the guest's output is cut off or garbled: it has no KTAP plan",
        )];
    };
    let mut cases = Vec::new();
    let mut pending = Vec::new();
    while cases.len() < planned {
        let problem = match lines.next().map(|line| (line, result(line))) {
            Some((line, None)) => {
                pending.push(line.strip_prefix("# ").unwrap_or(line));
                continue;
            }
            Some((_, Some((number, case)))) if number == cases.len() + 1 => {
                cases.push(with_diagnostics(case, pending.drain(..)));
                continue;
            }
            Some(_) => "garbled: a result is missing",
            None => "cut off",
        };
        let message = format!(
            "the guest's output is {problem} after {} of {planned} cases\n{}",
            cases.len(),
            pending.join("\n")
        );
        cases.push(Case::failed(GUEST, &message));
        break;
    }
    cases
}

/// Reads `[not ]ok NUMBER [- ]NAME[ # SKIP reason]`.
fn result(line: &str) -> Option<(usize, Case)> {
    let failed = line.starts_with("not ");
    let (number, rest) = line.trim_start_matches("not ").strip_prefix("ok ")?.split_once(' ')?;
    let rest = rest.trim_start_matches("- ");
    let case = match rest.split_once(" # SKIP") {
        Some((name, reason)) if !failed => Case::new(name, Verdict::Skipped, reason.trim()),
        // Anything else after the name is damage, and must not pass.
        _ if rest.contains(' ') => return None,
        _ => Case::new(rest, if failed { Verdict::Failed } else { Verdict::Passed }, ""),
    };
    Some((number.parse().ok()?, case))
}

fn with_diagnostics<'a>(mut case: Case, lines: impl Iterator<Item = &'a str>) -> Case {
    for line in lines {
        match line.split_once(": ") {
            Some(("observed", text)) => case.observed = Some(text.to_owned()),
            Some(("difference", key)) => case.difference = Some(key.to_owned()),
            _ => case.messages.push(line.to_owned()),
        }
    }
    case
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "KTAP version 1\n# heading\n1..3\n# observed: 0\nok 1 a/o32\n\
                        # r26: expected 0\n# difference: k0\nnot ok 2 - b\nok 3 c # SKIP no PMU\n";

    #[test]
    fn results_get_their_own_diagnostics() {
        let [a, b, c] = &parse(GOOD.lines())[..] else { panic!("not three cases") };
        assert_eq!(
            (&*a.name, a.verdict, a.observed.as_deref()),
            ("a/o32", Verdict::Passed, Some("0"))
        );
        assert_eq!(
            (&*b.name, b.verdict, b.difference.as_deref()),
            ("b", Verdict::Failed, Some("k0"))
        );
        assert_eq!(b.messages, ["r26: expected 0"]);
        assert_eq!((c.verdict, &*c.messages[0]), (Verdict::Skipped, "no PMU"));
    }

    #[test]
    fn a_lost_line_is_a_failure_that_says_so() {
        for (lost, sign) in [(2, "no KTAP plan"), (4, "garbled"), (7, "garbled"), (8, "cut off")] {
            let lines = GOOD.lines().enumerate().filter(|&(i, _)| i != lost).map(|(_, line)| line);
            let last = parse(lines).pop().unwrap();
            assert!(last.is_about_the_run() && last.messages[0].contains(sign), "{lost}: {last:?}");
        }
    }

    #[test]
    fn a_damaged_skip_is_no_pass() {
        let last = parse(GOOD.replace("SKIP", "SK").lines()).pop().unwrap();
        assert_eq!(last.verdict, Verdict::Failed);
    }
}
