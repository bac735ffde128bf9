/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where x86 calls the Rust code that carries last-branch records across a
 * context switch. Callers test IS_ENABLED(CONFIG_PERF_REGS_RUST_LBR).
 */
#ifndef _LINUX_PERF_REGS_RUST_LBR_H
#define _LINUX_PERF_REGS_RUST_LBR_H

#include <linux/types.h>

struct perf_event;
struct perf_event_pmu_context;
struct task_struct;

/* Once, when x86_pmu describes the ring and no event exists yet. */
void perf_regs_lbr_init(bool xsaves, bool sign_quirk);

/* Whether @event, which uses the ring, needs PERF_ATTACH_TASK_DATA. */
bool perf_regs_lbr_needs_task_data(struct perf_event *event);

/*
 * With interrupts off and the ring paused. The task that is switched, in or
 * out, is the current one. perf_regs_lbr_resume() comes last in every pause.
 */
void perf_regs_lbr_switch(struct perf_event_pmu_context *epc, bool sched_in);
void perf_regs_lbr_reset(void);
void perf_regs_lbr_resume(void);

/* In the task that forks or execs, on any x86 CPU. */
void perf_regs_lbr_fork(struct task_struct *child, bool shares_memory);
void perf_regs_lbr_exec(void);

#endif /* _LINUX_PERF_REGS_RUST_LBR_H */
