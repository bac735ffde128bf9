//! No sample costs more instructions than `budgets.toml` says.

use perf_regs_guest::Choice;
use perf_regs_harness::bench::Bench;
use perf_regs_harness::{Extras, Lab};
use perf_regs_kernel_build::{Backend, Target};

/// Counts repeat within 1%, and a budget allows as much again.
const SLACK_PERCENT: i64 = 2;
/// `PERF_REGS_MOST_STACK`, on which the kernel relies when it erases its stack.
const MOST_STACK: u64 = 1024;

/// Each row of `target`'s table, with our instructions for the whole sample.
fn budgets(target: &str, stock: impl Fn(&str) -> i64) -> Vec<(String, i64)> {
    let all: toml_edit::DocumentMut = include_str!("budgets.toml").parse().unwrap();
    let rows = all[target].as_table().unwrap().iter();
    rows.map(|(name, budget)| match budget.as_str() {
        Some("stock") => (name.to_owned(), stock(name)),
        _ => (name.to_owned(), budget.as_integer().unwrap()),
    })
    .collect()
}

/// What is wrong with the `measured` rows.
fn faults(measured: &[(String, i64)], budgets: &[(String, i64)]) -> Vec<String> {
    if !measured.iter().map(|row| &row.0).eq(budgets.iter().map(|row| &row.0)) {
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
        let budgets = budgets(target.name, |_| 20_000);
        assert!(budgets.contains(&("clone".into(), 20_000)));
        let mut measured = budgets.clone();
        assert_eq!(faults(&measured, &budgets), [""; 0]);
        measured[0].1 += measured[0].1 * 3 / 100;
        assert!(faults(&measured, &budgets).concat().starts_with("no-registers takes"));
        assert!(faults(&budgets[1..], &budgets).concat().starts_with("the rows differ"));
    }
}

#[test]
#[ignore = "builds two kernels for each target: make test-all runs it"]
fn extended_every_sample_keeps_to_its_budget() {
    let lab = Lab::open(Choice::default()).unwrap();
    let over = |target: &'static Target| {
        let Bench { rows, stack_bytes, .. } = Bench::run(&lab, target).unwrap();
        assert!(stack_bytes.rust.unwrap() <= MOST_STACK, "{}: {stack_bytes:?}", target.name);
        let measured: Vec<_> = rows.iter().map(|it| (it.name.clone(), it.sample.rust)).collect();
        let stock = |name: &str| rows.iter().find(|it| it.name == name).unwrap().sample.stock;
        let budgets = budgets(target.name, stock);
        println!("{}: {measured:?}\nbudgets: {budgets:?}", target.name);
        let faults = faults(&measured, &budgets);
        faults.into_iter().map(|fault| format!("{}: {fault}", target.name))
    };
    assert_eq!(Target::ALL.iter().flat_map(over).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "builds four kernels of Linux 7.3: make test-all runs it"]
fn extended_vectors_cost_an_eighth_of_the_cores_loop_at_most() {
    let lab = Lab::open(Choice::default()).unwrap().with_release("7.3".parse().unwrap());
    for name in ["x86_64", "arm64"] {
        let Bench { rows, .. } = Bench::run(&lab, Target::named(name).unwrap()).unwrap();
        let [with, without] = ["vectors", "dwarf-mask"]
            .map(|name| rows.iter().find(|row| row.name == name).unwrap().sample);
        let (looped, ours) = (with.stock - without.stock, with.rust - without.rust);
        assert!(ours > 0 && looped >= 8 * ours, "{name}: {ours} against {looped}");
    }
}

#[test]
#[ignore = "builds six kernels of Linux 7.3: make test-all runs it"]
fn extended_an_event_without_vectors_pays_a_hundredth_more_at_most() {
    let lab = Lab::open(Choice::default()).unwrap().with_release("7.3".parse().unwrap());
    for name in ["x86_64", "arm64"] {
        let target = Target::named(name).unwrap();
        let mut plain = lab.test_kernel(target, Backend::Rust, Extras::Models).unwrap();
        plain.plant(&lab.cache, "Kconfig", "&& HAVE_PERF_REGS_RUST_VECTORS", "&& n").unwrap();
        let image = Some(plain.build(&lab.cache).unwrap().path);
        let plain = lab.with_choice(Choice { image, ..Choice::default() }).unwrap();

        let [without, with] = [&plain, &lab].map(|lab| Bench::run(lab, target).unwrap().rows);
        assert_eq!(with.len(), without.len() + 1, "only one kernel should have a row for vectors");
        let mut dearer = Vec::new();
        // The other rows take no sample.
        for row in without.iter().filter(|row| row.words > 0 || row.name == "no-registers") {
            let same = with.iter().find(|it| it.name == row.name).unwrap();
            let (before, after) = (row.sample.rust, same.sample.rust);
            println!("{name}, {}: {before} without the backend, {after} with it", row.name);
            dearer.extend((after * 100 > before * 101).then_some(&row.name));
        }
        assert!(dearer.is_empty(), "{name}: {dearer:?}");
    }
}
