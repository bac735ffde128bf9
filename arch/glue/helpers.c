// SPDX-License-Identifier: GPL-2.0-only
/*
 * Wrappers only: every decision is in Rust. What differs between kernel
 * versions is absorbed here.
 */
#include <linux/bug.h>
#include <linux/compat.h>
#include <linux/sched/task_stack.h>

#include "helpers.h"

#ifndef PF_USER_WORKER
#define PF_USER_WORKER		PF_IO_WORKER
#endif

/*
 * A cleaned sample, and the stand-ins that it points to. The perf core and BPF
 * may write to any of it, so each part is filled in anew when it is handed out.
 */
struct cleaned {
	struct perf_sample_data data;
	struct pt_regs frame;
	u64 chain[sizeof(struct perf_callchain_entry) / sizeof(u64)];
	u64 branches[sizeof(struct perf_branch_stack) / sizeof(u64)];
};

/* Only a counter's interrupt skids. It runs with interrupts off, so only an NMI can nest. */
static DEFINE_PER_CPU(struct cleaned, cleaned[2]);

static struct cleaned *this_cleaned(void)
{
	return this_cpu_ptr(&cleaned[!!in_nmi()]);
}

struct perf_sample_data *perf_regs_copy_sample(const struct perf_sample_data *data)
{
	return memcpy(&this_cleaned()->data, data, sizeof(*data));
}

struct pt_regs *perf_regs_helper_spare_frame(void)
{
	return &this_cleaned()->frame;
}

struct perf_callchain_entry *perf_regs_helper_empty_chain(void)
{
	struct perf_callchain_entry *chain = (void *)this_cleaned()->chain;

	chain->nr = 0;
	return chain;
}

struct task_struct *perf_regs_helper_current(void)
{
	return current;
}

struct pt_regs *perf_regs_helper_task_pt_regs(struct task_struct *task)
{
	return task_pt_regs(task);
}

bool perf_regs_helper_user_mode(struct pt_regs *regs)
{
	return user_mode(regs);
}

#ifdef CONFIG_PERF_REGS_RUST_VECTORS
bool perf_regs_helper_is_own_user_frame(struct pt_regs *regs)
{
	return regs == task_pt_regs(current) && user_mode(regs);
}
#endif

void perf_regs_helper_warn_bad_index(void)
{
	WARN_ONCE(1, "perf_reg_value: no such register\n");
}

bool perf_regs_helper_has_user_memory(void)
{
	return current->mm && !(current->flags & (PF_KTHREAD | PF_USER_WORKER));
}

bool perf_regs_helper_in_guest(void)
{
	return perf_guest_state();
}

u64 perf_regs_helper_task_size_max(void)
{
	return TASK_SIZE_MAX;
}

void perf_regs_helper_resize_sample(struct perf_sample_data *data, int bytes)
{
#if PERF_REGS_HAVE_DYN_SIZE
	data->dyn_size += bytes;
#endif
}

void perf_regs_helper_drop_branches(struct perf_sample_data *data)
{
	struct perf_branch_stack *empty = (void *)this_cleaned()->branches;
	int each = sizeof(struct perf_branch_entry);

#if PERF_REGS_HAVE_BRANCH_COUNTERS
	if (data->br_stack_cntr)
		each += sizeof(u64);
#endif
	perf_regs_helper_resize_sample(data, -each * (int)data->br_stack->nr);
	empty->nr = 0;
	empty->hw_idx = -1ULL;
	data->br_stack = empty;
}
