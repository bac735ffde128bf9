//! Tells the known faults of stock Linux from those of a user's own kernel.

use include_dir::{Dir, include_dir};

use super::catalogue::rows;
use super::{Case, Verdict};

static SYMPTOMS: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/suite/known");

/// Adds a line to `case`, from a kernel with the C backend, if it failed as stock Linux does.
pub(super) fn explain(case: &mut Case) {
    let (Some(key), Some(observed)) = (&case.difference, &case.observed) else { return };
    let is_known = SYMPTOMS.files().flat_map(rows).any(|row| row == (key, observed));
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
        for (key, _) in SYMPTOMS.files().flat_map(rows) {
            assert!(page.contains(&format!("| <a id=\"{key}\"></a>`{key}` |")), "{key}");
        }
    }
}
