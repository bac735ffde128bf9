/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel's macros and inline functions, as symbols that Rust can call.
 * bindgen reads this file, through the architecture's own helpers.h.
 */
#ifndef _PERF_REGS_HELPERS_H
#define _PERF_REGS_HELPERS_H

#include <linux/perf_regs_rust.h>

/* Stacks, in core/stack.rs, says what these are. */
struct perf_regs_stacks {
	unsigned long sp;
	unsigned long top;
	unsigned long interrupted;
	unsigned long signal_start;
	unsigned long signal_size;
};

/* In Rust. Sizes are in bytes. */
u32 perf_regs_stack_in_use(u32 size, const struct perf_regs_stacks *stacks);
bool perf_regs_stack_is_new(unsigned long child_sp, const struct perf_regs_stacks *stacks);
void perf_regs_stack_enter_handler(bool disarms, struct perf_regs_stacks *stacks);

/* In C. */
bool perf_regs_live_stacks(void);

struct task_struct *perf_regs_helper_current(void);
struct pt_regs *perf_regs_helper_task_pt_regs(struct task_struct *task);
bool perf_regs_helper_user_mode(struct pt_regs *regs);
bool perf_regs_helper_is_own_user_frame(struct pt_regs *regs);
void perf_regs_helper_warn_bad_index(void);

bool perf_regs_helper_skid_zero(void);
bool perf_regs_helper_has_user_memory(void);
bool perf_regs_helper_in_guest(void);
u64 perf_regs_helper_task_size_max(void);
void perf_regs_helper_resize_sample(struct perf_sample_data *data, int bytes);
void perf_regs_helper_drop_branches(struct perf_sample_data *data);
struct perf_callchain_entry *perf_regs_helper_empty_chain(void);
struct pt_regs *perf_regs_helper_spare_frame(void);

/* In the architecture's helpers.c: the start of the current task's vDSO, or 0. */
u64 perf_regs_helper_vdso(void);

#endif /* _PERF_REGS_HELPERS_H */
