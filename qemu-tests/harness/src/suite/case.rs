//! The result of one case.

use serde::Serialize;

/// The name under which a guest that crashed, hung or printed nonsense fails.
pub(super) const GUEST: &str = "guest";
/// The case for warnings that no other case explains.
pub(super) const KERNEL_LOG: &str = "kernel_log";

/// A case's name without its ABI.
pub(super) fn behaviour(name: &str) -> &str {
    name.split_once('/').map_or(name, |(behaviour, _abi)| behaviour)
}

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It ran, and every check held.
    Passed,
    /// A check failed, or it could not finish.
    Failed,
    /// It cannot run here.
    Skipped,
}

/// One case on one boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Case {
    /// The target's name.
    pub target: &'static str,
    /// `BEHAVIOUR`, or `BEHAVIOUR/ABI` with the ABI of the sampled task.
    pub name: String,
    /// What was special about the boot or the reader; usually empty.
    pub variant: String,
    /// How it ended.
    #[serde(rename = "status")]
    pub verdict: Verdict,
    /// Why it failed or was skipped, and what it counted.
    pub messages: Vec<String>,
    /// What the kernel did, in words that are the same on every run.
    pub observed: Option<String>,
    /// The deliberate difference from stock that it checks.
    pub difference: Option<String>,
}

impl Case {
    pub(super) fn new(name: &str, verdict: Verdict, message: &str) -> Self {
        let messages = message.lines().map(str::to_owned).collect();
        Self {
            target: "",
            name: name.to_owned(),
            variant: String::new(),
            verdict,
            messages,
            observed: None,
            difference: None,
        }
    }

    pub(super) fn failed(name: &str, message: &str) -> Self {
        Self::new(name, Verdict::Failed, message)
    }

    /// Whether it says that the run itself went wrong, which no filter hides.
    pub(super) fn is_about_the_run(&self) -> bool {
        self.name == GUEST
    }

    /// Its name, with the variant if there is one.
    pub fn title(&self) -> String {
        if self.variant.is_empty() {
            self.name.clone()
        } else {
            format!("{} ({})", self.name, self.variant)
        }
    }

    /// The `--filter` that runs it again. A fault of a whole boot needs the whole suite.
    pub fn filter(&self) -> Option<&str> {
        (!self.is_about_the_run() && self.name != KERNEL_LOG).then_some(&self.name)
    }
}
