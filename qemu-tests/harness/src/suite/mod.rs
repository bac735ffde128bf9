//! The conformance suite: KUnit, the probe and the real `perf`, over as many boots as it takes.

mod boots;
mod case;
pub mod catalogue;
pub mod compare;
mod kernel_log;
mod known;
mod ktap;
mod real_perf;
pub mod report;
mod skips;
mod transcript;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use perf_regs_guest::{Finished, Guest, GuestError, Job, Outcome};
use perf_regs_kernel_build::config::Config;
use perf_regs_kernel_build::{Backend, Target};
use wildmatch::WildMatch;

pub use case::{Case, Verdict};
use skips::TestKernel;

use crate::{Extras, Lab, test_kernel};

/// The native probe's name in the guest.
const PROBE: &str = "perf-regs-probe";

/// One run of the suite on one kernel.
pub struct Suite<'a> {
    lab: &'a Lab,
    target: &'static Target,
    guest: Guest,
    /// Whether the kernel was built with the KUnit cases, so that their absence is a failure.
    has_kunit: bool,
    /// The kernel, if we know all that it has. Then nothing may skip unless that is declared.
    known: Option<TestKernel>,
    filter: String,
    /// How long to stress the kernel as well.
    pub stress: Option<Duration>,
}

impl<'a> Suite<'a> {
    /// For the chosen image, or else the test kernel with the chosen backend.
    pub fn chosen(lab: &'a Lab, target: &'static Target) -> Result<Self> {
        match &lab.choice.image {
            Some(image) => Self::on_image(lab, target, || Ok(image.clone()), false),
            None => Self::built(lab, target, lab.choice.backend),
        }
    }

    /// For the test kernel with `backend`.
    pub fn built(lab: &'a Lab, target: &'static Target, backend: Backend) -> Result<Self> {
        let image = || Ok(lab.test_kernel(target, backend, Extras::All)?.build(&lab.cache)?.path);
        let suite = Self::on_image(lab, target, image, backend == Backend::Rust)?;
        let has_lbr_model = test_kernel::has_lbr_model(target, lab.source()?)?;
        let has_vector_abi = lab.source()?.has_vector_abi()?;
        let is_ours = lab.choice.fragment == Config::default();
        Ok(Self {
            known: is_ours.then_some(TestKernel { target, backend, has_lbr_model, has_vector_abi }),
            ..suite
        })
    }

    fn on_image(
        lab: &'a Lab,
        target: &'static Target,
        image: impl FnOnce() -> Result<PathBuf>,
        has_kunit: bool,
    ) -> Result<Self> {
        let mut guest = lab.guest_of(target, image)?;
        // Linux's default. Debian's config raises it, and then an ordinary user cannot open an
        // event.
        guest.append.push("sysctl.kernel.perf_event_paranoid=2".to_owned());
        Ok(Self {
            lab,
            target,
            guest,
            has_kunit,
            known: None,
            filter: "*".to_owned(),
            stress: None,
        })
    }

    /// Runs only the cases whose whole name matches `glob`, in any letter case. A name without its
    /// ABI stands for every ABI.
    pub fn filter(&mut self, glob: &str) {
        glob.trim().clone_into(&mut self.filter);
    }

    /// Adds `parameter` to the kernel's command line in every boot. It may make any case skip.
    pub fn append(&mut self, parameter: &str) {
        self.guest.append.push(parameter.trim().to_owned());
        self.known = None;
    }

    /// Shows the guests' consoles on stderr.
    pub fn show_console(&mut self, show: bool) {
        self.guest.show_console = show;
    }

    /// Runs the cases, and gives each result to `seen` when its boot is over.
    pub fn run(&self, mut seen: impl FnMut(&Case) -> Result<()>) -> Result<Vec<Case>> {
        let mut all = Vec::new();
        let (cases, listing) = self.first_boot()?;
        let is_stock = listing.as_ref().is_some_and(|listing| listing.is_stock);
        let mut keep = |mut cases: Vec<Case>| -> Result<()> {
            cases.iter_mut().filter(|_| is_stock).for_each(known::explain);
            cases.iter().try_for_each(&mut seen)?;
            all.extend(cases);
            Ok(())
        };
        keep(cases)?;
        // A kernel that cannot list the probe's cases would only fail every other boot too.
        let Some(Listing { names, .. }) = listing else { return Ok(all) };
        for boot in boots::others(self.target) {
            keep(self.other_boot(&boot, &names)?)?;
        }
        for group in real_perf::groups(self.target) {
            keep(real_perf::run(self, &group)?)?;
        }
        if let Some(duration) = self.stress {
            keep(self.stress_boot(duration)?)?;
        }
        if self.known.is_some() && self.filter == "*" && !all.iter().any(Case::is_about_the_run) {
            let optional = |name: &str| name == "stress" || is_stock && name.starts_with("kunit");
            if let Some(failure) = catalogue::check(self.target, &all, optional) {
                seen(&failure)?;
                all.push(failure);
            }
        }
        Ok(all)
    }

    fn wants(&self, name: &str) -> bool {
        WildMatch::new_case_insensitive(&self.filter).matches(name)
            || self.filter.eq_ignore_ascii_case(case::behaviour(name))
    }

    /// A job with the native probe on the guest's path.
    fn job(&self) -> Result<Job> {
        let mut job = Job::new(self.target, &[])?;
        job.tool(PROBE, &self.lab.probe(self.target, self.target.native())?)?;
        Ok(job)
    }

    /// KUnit, then the probe of each ABI.
    fn first_boot(&self) -> Result<(Vec<Case>, Option<Listing>)> {
        let mut job = self.job()?;
        job.run([PROBE, "--list"]);
        job.run([PROBE, "--filter", &self.filter]);
        let mut variants = vec![String::new()];
        for abi in self.target.abis[1..].iter().filter(|abi| abi.rust.is_some()) {
            let reader = format!("{PROBE}-{}", abi.name);
            job.tool(&reader, &self.lab.probe(self.target, abi)?)?;
            job.run([&reader, "--filter", &self.filter]);
            variants.push(format!("{} reader", abi.name));
        }

        let mut guest = self.guest_on(None);
        guest.append.extend(["kunit.enable=1", "kunit.autorun=1"].map(str::to_owned));
        let mut listing = None;
        let cases = self.boot("", &guest, &job, |outcome| {
            listing = Listing::read(outcome);
            let mut cases = kernel_log::kunit(&outcome.log, self.has_kunit);
            cases.retain(|case| self.wants(&case.name) || case.is_about_the_run());
            for (step, variant) in outcome.steps.iter().skip(1).zip(variants) {
                cases.extend(
                    probe_cases(step)
                        .into_iter()
                        .map(|case| Case { variant: variant.clone(), ..case }),
                );
            }
            cases
        })?;
        Ok((cases, listing))
    }

    fn other_boot(&self, boot: &boots::Boot, names: &[String]) -> Result<Vec<Case>> {
        let mut filters = Vec::new();
        for &glob in boot.filters {
            let own = WildMatch::new_case_insensitive(glob);
            let (wanted, unwanted): (Vec<&str>, Vec<&str>) = names
                .iter()
                .map(String::as_str)
                .filter(|name| own.matches(name))
                .partition(|name| self.wants(name));
            filters.extend(if unwanted.is_empty() && !wanted.is_empty() {
                vec![glob]
            } else {
                wanted
            });
        }
        if filters.is_empty() {
            return Ok(Vec::new());
        }
        let mut job = self.job()?;
        filters.iter().for_each(|filter| job.run([PROBE, "--filter", filter]));
        let mut guest = self.guest_on(boot.cpu);
        guest.append.extend(boot.parameters.iter().map(|&parameter| parameter.to_owned()));
        self.boot(boot.variant, &guest, &job, |outcome| {
            let is_logged = |text: &&str| outcome.log.iter().any(|line| line.contains(text));
            let lacking = boot.log.filter(|text| self.known.is_some() && !is_logged(text));
            let lacking = lacking.map(|text| format!("the kernel's log does not say `{text}`"));
            let cases = outcome.steps.iter().flat_map(probe_cases);
            cases.chain(lacking.map(|message| Case::failed(case::GUEST, &message))).collect()
        })
    }

    fn stress_boot(&self, duration: Duration) -> Result<Vec<Case>> {
        let mut job = self.job()?;
        job.run([PROBE, "stress", &duration.as_secs_f64().to_string()]);
        let mut guest = self.guest_on(None);
        guest.timeout += duration;
        self.boot("stress", &guest, &job, |outcome| {
            outcome.steps.iter().flat_map(probe_cases).collect()
        })
    }

    fn guest_on(&self, cpu: Option<&str>) -> Guest {
        let mut guest = self.guest.clone();
        cpu.unwrap_or(self.target.machine.cpu).clone_into(&mut guest.cpu);
        guest
    }

    /// Boots, and returns the cases that `read` finds, with one more for the rest of the kernel's
    /// log. A guest that does not finish is a failed case.
    fn boot(
        &self,
        variant: &str,
        guest: &Guest,
        job: &Job,
        read: impl FnOnce(&Outcome) -> Vec<Case>,
    ) -> Result<Vec<Case>> {
        let mut cases = match guest.run(job) {
            Ok(outcome) => {
                let mut cases = read(&outcome);
                let log = kernel_log::unexplained(&outcome, &cases);
                cases.extend(
                    Some(log).filter(|log| self.wants(&log.name) || log.verdict == Verdict::Failed),
                );
                self.review(variant, &mut cases, &outcome)?;
                cases
            }
            Err(error) => {
                vec![Case::failed(case::GUEST, &error.downcast::<GuestError>()?.to_string())]
            }
        };
        for case in &mut cases {
            case.target = self.target.name;
            if case.variant.is_empty() {
                variant.clone_into(&mut case.variant);
            }
        }
        Ok(cases)
    }

    /// Fails the skips that are not declared, and keeps the boot's output if any case has failed.
    fn review(&self, variant: &str, cases: &mut [Case], outcome: &Outcome) -> Result<()> {
        if let Some(kernel) = self.known {
            cases.iter_mut().for_each(|case| kernel.judge(variant, case));
        }
        // What stock gets wrong, it gets wrong every time.
        let is_stock = self.known.is_some_and(|kernel| kernel.backend == Backend::Stock);
        let is_news = |case: &&mut Case| {
            case.verdict == Verdict::Failed && !(is_stock && case.difference.is_some())
        };
        let failed: Vec<_> = cases.iter_mut().filter(is_news).collect();
        if !failed.is_empty() {
            let path = transcript::save(&self.lab.cache, self.target.name, outcome)?;
            for case in failed {
                case.messages.push(format!("The boot's whole output is in {}", path.display()));
            }
        }
        Ok(())
    }
}

/// What the probe says of a kernel in the first boot.
struct Listing {
    /// All its cases.
    names: Vec<String>,
    /// Whether the kernel has the C backend.
    is_stock: bool,
}

impl Listing {
    fn read(outcome: &Outcome) -> Option<Self> {
        let [list, run, ..] = &outcome.steps[..] else { return None };
        let names = String::from_utf8_lossy(&list.stdout).lines().map(str::to_owned).collect();
        let is_stock = String::from_utf8_lossy(&run.stdout).contains("\n# backend C\n");
        (list.status == 0).then_some(Self { names, is_stock })
    }
}

/// The cases in one run of the probe. Its exit status must agree with them.
fn probe_cases(step: &Finished) -> Vec<Case> {
    let mut cases = ktap::parse(String::from_utf8_lossy(&step.stdout).lines());
    let failed = cases.iter().any(|case| case.verdict == Verdict::Failed);
    if step.status != u8::from(failed) {
        let stderr = String::from_utf8_lossy(&step.stderr);
        cases.push(Case::failed(
            case::GUEST,
            &format!("the probe ended with status {}\n{stderr}", step.status),
        ));
    }
    cases
}
