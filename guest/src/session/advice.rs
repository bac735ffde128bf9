//! Names the cause of what went wrong inside a guest, and a next step.

use perf_regs_init::Control;

use super::Finished;
use crate::memory::Memory;

/// What the guest's first process has noticed.
pub(super) fn on_notice(notice: Control, memory: Memory) -> Option<String> {
    Some(match notice {
        Control::LowMemory => format!(
            "the recording and the program had nearly filled the guest's memory, so both were stopped: {}",
            memory.advice("record less with --frequency, --stack-size or --duration")
        ),
        Control::NoSpace => format!(
            "the guest's files, which it keeps in memory, filled all the room that they have: {}",
            memory.advice("write less")
        ),
        Control::LeftRunning => {
            "the recording ended with the program, which had left other processes \
                                 running: add --duration SECONDS to record those too"
                .to_owned()
        }
        _ => return None,
    })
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
