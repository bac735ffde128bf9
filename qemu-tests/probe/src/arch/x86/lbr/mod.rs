//! Branch stacks across context switches, on Intel's last-branch record or the model of it.
//!
//! A [`walker::Walker`] makes the calls and returns of a [`script::Script`], and spins at marks.
//! A [`watch::Watch`] knows which callers the samples from each mark must have.

mod cost;
mod cpu_wide;
mod gaps;
mod hybrid;
mod kin;
mod players;
#[cfg(target_arch = "x86_64")]
mod privilege;
mod script;
mod source;
mod switches;
mod walker;
mod watch;

use self::source::is_storage_per_task;
use crate::case::Case;

const DIFFERENCE: &str = "lbr";

pub const CASES: &[Case] = &[
    Case::once("lbr_two_tasks", switches::two_tasks),
    Case::once("lbr_control", switches::control),
    Case::once("lbr_migration", switches::migration),
    Case::once("lbr_migration_alone", switches::migration_alone),
    Case::once("lbr_deep_chain", switches::deep_chain),
    Case::once("lbr_shrinking_stack", switches::shrinking_stack).difference(DIFFERENCE),
    Case::once("lbr_neighbour_exits", switches::neighbour_exits).difference(DIFFERENCE),
    Case::once("lbr_idle_wipe", switches::idle_wipe),
    Case::once("lbr_top_restored", switches::top_restored),
    Case::once("lbr_top_read_only", switches::top_read_only).difference(DIFFERENCE),
    Case::once("lbr_cpu_wide", cpu_wide::two_tasks).difference_if(DIFFERENCE, is_storage_per_task),
    Case::once("lbr_cpu_wide_own_events", cpu_wide::beside_own_events).difference(DIFFERENCE),
    Case::once("lbr_cpu_wide_fork", cpu_wide::fork).difference_if(DIFFERENCE, is_storage_per_task),
    Case::once("lbr_path_flushed", switches::path_flushed),
    Case::once("lbr_path_kept", switches::path_kept).difference(DIFFERENCE),
    Case::once("lbr_swapped_contexts", kin::swapped_contexts)
        .difference_if(DIFFERENCE, is_storage_per_task),
    Case::once("lbr_fork", kin::fork).difference(DIFFERENCE),
    Case::once("lbr_thread", kin::thread),
    Case::once("lbr_exec", kin::exec).difference(DIFFERENCE),
    Case::once("lbr_gap_disabled", gaps::disabled).difference(DIFFERENCE),
    Case::once("lbr_gap_while_running", gaps::while_running).difference(DIFFERENCE),
    Case::once("lbr_gap_multiplexed", gaps::multiplexed).difference(DIFFERENCE),
    Case::once("lbr_rescheduled", gaps::rescheduled),
    Case::once("lbr_hybrid_each_kind", hybrid::each_kind).difference(DIFFERENCE),
    Case::once("lbr_hybrid_migration", hybrid::migration).difference(DIFFERENCE),
    Case::once("lbr_hybrid_unwatched", hybrid::unwatched_kind).difference(DIFFERENCE),
    #[cfg(target_arch = "x86_64")]
    Case::once("lbr_kernel_return", privilege::kernel_return),
    Case::once("lbr_cost_shallow", cost::shallow),
    Case::once("lbr_cost_full", cost::full),
    Case::once("lbr_cost_untouched", cost::untouched),
];
