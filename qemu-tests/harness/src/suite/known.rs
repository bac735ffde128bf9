//! Tells the known faults of stock Linux from those of a user's own kernel.

use super::{Case, Verdict};

/// How each fault shows, by the name of its row in the table of differences. A case of that name
/// that fails in another way has found something else.
const SYMPTOMS: &[(&str, &[&str])] = &[
    ("empty-stack", &["malformed record"]),
    ("record-size", &["malformed record", "a kernel warning"]),
    ("mips-k0-k1", &["0, with a kernel warning", "a kernel warning"]),
    ("mips-syscall", &["s0-s7 and fp are stale", "temporaries are stale"]),
    ("vg-software", &["EOPNOTSUPP", "perf record fails", "no vg in the samples"]),
    ("nmi-entry", &["an earlier entry's frame"]),
    (
        "skid",
        &[
            "kernel addresses in the sample",
            "kernel addresses in the report",
            "BPF does not see the user frame",
            "BPF gets the kernel's stack",
        ],
    ),
    ("lbr", &["callers missing", "stale or foreign callers"]),
];

/// Adds a line to `case`, from a kernel with the C backend, if it failed as stock Linux does.
pub(super) fn explain(case: &mut Case) {
    let (Some(key), Some(observed)) = (&case.difference, &case.observed) else { return };
    let is_known = SYMPTOMS
        .iter()
        .any(|(name, symptoms)| name == key && symptoms.contains(&observed.as_str()));
    if case.verdict == Verdict::Failed && is_known {
        case.messages
            .push(format!("This is a known fault of stock Linux: docs/registers.md#{key}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_known_symptom_is_put_down_to_stock() {
        let explained = |observed: &str, difference: Option<&str>| {
            let (observed, difference) = (Some(observed.to_owned()), difference.map(str::to_owned));
            let mut case = Case { observed, difference, ..Case::failed("a", "") };
            explain(&mut case);
            case.messages.concat()
        };
        assert!(explained("malformed record", Some("empty-stack")).ends_with(".md#empty-stack"));
        assert_eq!(explained("wrong register values", Some("empty-stack")), "");
        assert_eq!(explained("malformed record", None), "");
    }

    #[test]
    fn every_link_leads_to_a_row() {
        let page = include_str!("../../../../docs/registers.md");
        for (key, _) in SYMPTOMS {
            assert!(page.contains(&format!("| <a id=\"{key}\"></a>`{key}` |")), "{key}");
        }
    }
}
