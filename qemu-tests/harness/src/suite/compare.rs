//! Sets the suite's results on a stock kernel beside those on ours.

use super::case::behaviour;
use super::{Case, Verdict};

/// What a row's two sides amount to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Judgement {
    /// Both kernels do the same.
    Same,
    /// Neither could be checked.
    Skipped,
    /// They differ in the way of this name, on purpose.
    Deliberate(String),
    /// They differ in some other way, or ours fails the case.
    Unexpected,
}

/// One behaviour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The case's title. Its ABI is left out if all ABIs agree.
    pub behaviour: String,
    /// What stock did.
    pub stock: String,
    /// What ours did.
    pub ours: String,
    /// What that amounts to.
    pub judgement: Judgement,
}

/// A row for each behaviour that either side checked. KUnit has no stock side, and is left out.
pub fn rows(stock: &[Case], ours: &[Case]) -> Vec<Row> {
    let twin =
        |cases: &[Case], case: &Case| cases.iter().position(|other| other.title() == case.title());
    let cases = ours.iter().chain(stock.iter().filter(|case| twin(ours, case).is_none()));
    let cases: Vec<_> = cases.filter(|case| !case.name.starts_with("kunit")).collect();
    let row = |case: &Case, behaviour| {
        let [stock, ours] = [stock, ours].map(|side| twin(side, case).map(|index| &side[index]));
        Row {
            behaviour,
            stock: describe(stock),
            ours: describe(ours),
            judgement: judge(stock, ours),
        }
    };
    let without_abi =
        |case: &Case| Case { name: behaviour(&case.name).to_owned(), ..case.clone() }.title();

    let mut rows = Vec::new();
    for group in cases.chunk_by(|a, b| without_abi(a) == without_abi(b)) {
        let merged: Vec<_> = group.iter().map(|case| row(case, without_abi(case))).collect();
        if merged.iter().all(|other| *other == merged[0]) {
            rows.push(merged[0].clone());
        } else {
            rows.extend(group.iter().map(|case| row(case, case.title())));
        }
    }
    rows
}

fn describe(case: Option<&Case>) -> String {
    match case {
        None => "no result".to_owned(),
        Some(case) if case.verdict == Verdict::Skipped => "skipped".to_owned(),
        Some(case) => case.observed.as_ref().or(case.messages.first()).cloned().unwrap_or_default(),
    }
}

fn judge(stock: Option<&Case>, ours: Option<&Case>) -> Judgement {
    let (Some(stock), Some(ours)) = (stock, ours) else { return Judgement::Unexpected };
    match (stock.verdict, ours.verdict, &ours.difference) {
        (Verdict::Skipped, Verdict::Skipped, _) => Judgement::Skipped,
        (Verdict::Passed, Verdict::Passed, _) if stock.observed == ours.observed => Judgement::Same,
        (_, Verdict::Passed, Some(key)) => Judgement::Deliberate(key.clone()),
        _ => Judgement::Unexpected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(name: &str, verdict: Verdict, observed: &str, difference: Option<&str>) -> Case {
        let (observed, difference) = (Some(observed.to_owned()), difference.map(str::to_owned));
        Case { observed, difference, ..Case::new(name, verdict, "") }
    }

    #[test]
    fn only_a_listed_difference_is_deliberate() {
        use Verdict::{Failed, Passed};
        let judged = |stock: (_, _), ours: (_, _), key| {
            rows(&[case("a", stock.0, stock.1, key)], &[case("a", ours.0, ours.1, key)])
                .remove(0)
                .judgement
        };
        assert_eq!(judged((Passed, "0"), (Passed, "0"), None), Judgement::Same);
        assert_eq!(
            judged((Failed, "1"), (Passed, "0"), Some("k")),
            Judgement::Deliberate("k".to_owned())
        );
        assert_eq!(judged((Passed, "1"), (Passed, "0"), None), Judgement::Unexpected);
        assert_eq!(judged((Failed, "1"), (Passed, "0"), None), Judgement::Unexpected);
        assert_eq!(judged((Failed, "1"), (Failed, "1"), Some("k")), Judgement::Unexpected);
        assert_eq!(rows(&[case("a", Passed, "0", None)], &[])[0].judgement, Judgement::Unexpected);
    }

    #[test]
    fn abis_share_a_row_only_if_they_agree() {
        let side = |n32| {
            [case("a/n64", Verdict::Passed, "0", None), case("a/n32", Verdict::Passed, n32, None)]
        };
        let titles = |rows: Vec<Row>| rows.into_iter().map(|row| row.behaviour).collect::<Vec<_>>();
        assert_eq!(titles(rows(&side("0"), &side("0"))), ["a"]);
        assert_eq!(titles(rows(&side("1"), &side("0"))), ["a/n64", "a/n32"]);
    }
}
