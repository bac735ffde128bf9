//! Names the cause of what went wrong inside a guest, and a next step.

use super::Finished;
use crate::memory::Memory;

pub(super) fn on_full_files(memory: Memory) -> String {
    format!(
        "the guest's files, which it keeps in memory, filled all the room that they have: {}",
        memory.advice("write less")
    )
}

/// What the kernel's log says about a program. The words are those of mm/oom_kill.c and mm/util.c.
pub(super) fn on_step(step: &Finished, memory: Memory) -> Option<String> {
    let victim = step.log.iter().find_map(|line| {
        let (_, rest) = line.split_once("Out of memory: Killed process ")?.1.split_once('(')?;
        Some(rest.rsplit_once(") ")?.0)
    });
    let was_refused =
        step.log.iter().any(|line| line.contains("not enough memory for the allocation"));
    let what = match victim {
        Some(name) => format!("killed {name}"),
        None if was_refused && step.status != 0 => "refused the program more".to_owned(),
        None => return None,
    };
    Some(format!(
        "the guest ran out of memory, and {what}: {}",
        memory.advice("make the program use less")
    ))
}

pub(super) fn on_panic(line: &str, memory: Memory) -> String {
    if ["deadlocked on memory", "Out of memory"].iter().any(|words| line.contains(words)) {
        return format!(
            "the guest ran out of memory, and crashed: {}",
            memory.advice("copy or write less")
        );
    }
    format!("the guest crashed: {line}")
}
