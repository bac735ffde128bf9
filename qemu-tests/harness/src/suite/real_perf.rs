//! Cases in which the real `perf` records a workload, and the probe checks what it prints.

use anyhow::Result;
use perf_regs_guest::Finished;
use perf_regs_kernel_build::{Perf, Source, Target, Version};

use super::{Case, PROBE, Suite, Verdict, kernel_log};

/// Cases that share a boot.
pub(super) struct Group {
    variant: &'static str,
    cpu: Option<&'static str>,
    /// Whether to use another supported kernel's `perf`, unchanged, in place of the kernel's own.
    other_perf: bool,
    cases: Vec<Recording>,
}

struct Recording {
    name: String,
    /// `perf`'s arguments, to record and then to print.
    record: String,
    print: &'static str,
    /// The ABI whose planted values the text must have.
    planted: Option<&'static str>,
    /// What else it must have.
    check: fn(&str) -> Result<(), &'static str>,
    /// Why a stock kernel may fail.
    difference: Option<&'static str>,
}

/// What stock gets wrong when `perf` asks for its usual registers, by numbering.
const STOCK_FAULTS: [(&str, &str); 2] = [("mips", "mips-k0-k1"), ("arm64", "vg-software")];

/// The target with SVE and a PMU that really skids. It also runs another version's `perf`.
const WITH_PMU: &str = "arm64";

pub(super) fn groups(target: &'static Target) -> Vec<Group> {
    let difference =
        STOCK_FAULTS.iter().find(|(arch, _)| *arch == target.registers.name).map(|&(_, key)| key);
    let planted = |name: &str, abi: &'static str, options: &str, print| Recording {
        name: format!("perf_{name}/{abi}"),
        record: format!("-e cpu-clock -F 500 {options} -- {PROBE} workload {abi}"),
        print,
        planted: Some(abi),
        check: |_| Ok(()),
        difference,
    };
    let (native, user_regs) = (target.native().name, "script -G -F ip,uregs");
    let dwarf = || planted("call_graph_dwarf", native, "--call-graph dwarf,256", user_regs);

    // Where cycles opens but cannot sample, perf would ask cpu-clock for the PMU's registers too.
    let intr_regs = match target.machine.default_event {
        Some(_) => format!("--intr-regs={}", target.registers.names(target.registers.general)),
        None => "--intr-regs".to_owned(),
    };
    let mut cases = vec![dwarf(), planted("intr_regs", native, &intr_regs, "script -F ip,iregs")];
    cases.extend(
        target.abis.iter().map(|abi| planted("user_regs", abi.name, "--user-regs", user_regs)),
    );
    let mut groups = vec![Group { variant: "perf", cpu: None, other_perf: false, cases }];

    if target.name == WITH_PMU {
        let vg = || Recording {
            name: "perf_asks_for_vg".to_owned(),
            check: |text| {
                if text.contains(" vg:0x") { Ok(()) } else { Err("no vg in the samples") }
            },
            ..dwarf()
        };
        let no_pmu = target
            .machine
            .other_cpus
            .iter()
            .find(|(name, _)| *name == "no-pmu")
            .map(|&(_, cpu)| cpu);
        groups[0].cases.push(Recording {
            name: "perf_report_skid".to_owned(),
            record: "-e cycles:u -c 1000003 -- perf bench syscall basic --loop 400000".to_owned(),
            print: "report --stdio --sort dso,symbol",
            planted: None,
            check: skid_is_one_line,
            difference: Some("skid"),
        });
        groups.push(Group {
            variant: "perf, no-pmu",
            cpu: no_pmu,
            other_perf: false,
            cases: vec![vg()],
        });
        groups.push(Group {
            variant: "perf of another version",
            cpu: None,
            other_perf: true,
            cases: vec![vg()],
        });
    }
    groups
}

fn skid_is_one_line(report: &str) -> Result<(), &'static str> {
    let at_vdso_start =
        |line: &&str| line.contains("[vdso]") && line.contains("] 0000000000000000");
    match report.lines().filter(at_vdso_start).count() {
        _ if report.contains(" [k] ") => Err("kernel addresses in the report"),
        1 => Ok(()),
        _ => Err("no single line for skid under [vdso]"),
    }
}

pub(super) fn run(suite: &Suite, group: &Group) -> Result<Vec<Case>> {
    let wanted: Vec<_> = group.cases.iter().filter(|case| suite.wants(&case.name)).collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let (lab, target) = (suite.lab, suite.target);
    let own = lab.source()?.version;
    let perf = match Version::ALL.iter().find(|version| group.other_perf && *version != own) {
        Some(other) if !other.debian_tarball().exists() => {
            let skipped = |case: &&Recording| {
                Case::new(&case.name, Verdict::Skipped, &format!("install {}", other.package))
            };
            let labelled =
                |case| Case { target: target.name, variant: group.variant.to_owned(), ..case };
            return Ok(wanted.iter().map(skipped).map(labelled).collect());
        }
        Some(other) => Perf { target, source: &Source::debian(&lab.cache, other)?, patched: false }
            .build(&lab.cache)?,
        None => lab.perf(target)?,
    };

    let mut job = suite.job()?;
    job.tool("perf", &perf)?;
    for case in &wanted {
        job.run(
            format!("perf record -q -B -N --no-bpf-event -o /tmp/perf.data {}", case.record)
                .split(' '),
        );
        job.run(format!("perf {} -i /tmp/perf.data", case.print).split(' '));
        if let Some(abi) = case.planted {
            job.pipe([PROBE, "check-script", abi]);
        }
    }
    suite.boot(group.variant, &suite.guest_on(group.cpu), &job, |outcome| {
        let mut steps = &outcome.steps[..];
        let mut next = |case: &Recording| {
            steps.split_off(..2 + usize::from(case.planted.is_some())).unwrap_or_default()
        };
        wanted.iter().map(|case| case.judge(next(case))).collect()
    })
}

impl Recording {
    fn judge(&self, steps: &[Finished]) -> Case {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let warning =
            steps.iter().flat_map(|step| &step.log).find(|line| kernel_log::is_warning(line));
        let mut stages = steps.iter().zip([
            "perf record fails",
            "perf cannot read its file",
            "wrong or too few values",
        ]);
        let result = match (warning, stages.find(|(step, _)| step.status != 0)) {
            (Some(warning), _) => Err(("a kernel warning", warning.clone())),
            (_, Some((step, stage))) => Err((stage, text(&step.stderr))),
            _ => {
                let printed = steps.get(1).map(|step| text(&step.stdout)).unwrap_or_default();
                (self.check)(&printed).map_err(|problem| {
                    (problem, printed.lines().take(20).collect::<Vec<_>>().join("\n"))
                })
            }
        };
        let (case, observed) = match result {
            Ok(()) => (Case::new(&self.name, Verdict::Passed, ""), "recorded and read back right"),
            Err((problem, detail)) => {
                (Case::failed(&self.name, &format!("{problem}\n{detail}")), problem)
            }
        };
        Case {
            observed: Some(observed.to_owned()),
            difference: self.difference.map(str::to_owned),
            ..case
        }
    }
}
