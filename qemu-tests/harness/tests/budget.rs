//! No sample costs more instructions than `docs/performance.md` says.

use perf_regs_harness::bench::Bench;
use perf_regs_harness::{Choice, Lab};
use perf_regs_kernel_build::Target;

const PAGE: &str = include_str!("../../../docs/performance.md");

/// Counts repeat within 1%, and a budget allows as much again.
const SLACK_PERCENT: i64 = 2;

/// Each row of `target`'s table, with our instructions for the whole sample.
fn budgets(target: &str) -> Vec<(&'static str, i64)> {
    let lines = PAGE.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let is_header = |cells: &Vec<&str>| cells.get(1..3) == Some(&[target, "Sample: stock"]);
    let rows = lines.skip_while(|cells| !is_header(cells)).skip(2);
    rows.map_while(|cells| Some((*cells.get(1)?, cells[3].parse().unwrap()))).collect()
}

/// What is wrong with the `measured` rows.
fn faults(measured: &[(&str, i64)], budgets: &[(&str, i64)]) -> Vec<String> {
    if !measured.iter().map(|row| row.0).eq(budgets.iter().map(|row| row.0)) {
        return vec![format!("the rows differ: {measured:?} against {budgets:?}")];
    }
    let rows = measured.iter().zip(budgets);
    rows.filter(|((_, cost), (_, budget))| cost * 100 > budget * (100 + SLACK_PERCENT))
        .map(|((name, cost), (_, budget))| format!("{name} takes {cost}, for a budget of {budget}"))
        .collect()
}

#[test]
fn a_dearer_sample_or_a_missing_row_is_a_fault() {
    for target in Target::ALL {
        let budgets = budgets(target.name);
        let mut measured = budgets.clone();
        assert_eq!(faults(&measured, &budgets), [""; 0]);
        measured[0].1 += measured[0].1 * 3 / 100;
        assert!(faults(&measured, &budgets).concat().starts_with("no-registers takes"));
        assert!(faults(&budgets[1..], &budgets).concat().starts_with("the rows differ"));
    }
}

#[test]
#[ignore = "builds ten kernels: make test-all runs it"]
fn extended_every_sample_keeps_to_its_budget() {
    let lab = Lab::open(Choice::default()).unwrap();
    let over = |target: &'static Target| {
        let rows = Bench::run(&lab, target).unwrap().rows;
        let measured: Vec<_> = rows.iter().map(|it| (it.name.as_str(), it.sample.rust)).collect();
        let faults = faults(&measured, &budgets(target.name));
        faults.into_iter().map(|fault| format!("{}: {fault}", target.name))
    };
    assert_eq!(Target::ALL.iter().flat_map(over).collect::<Vec<_>>(), [""; 0]);
}
