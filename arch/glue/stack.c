// SPDX-License-Identifier: GPL-2.0-only
/* Gathers what the Rust code needs to know about a task's user stacks. */
#include <linux/perf_regs_rust_task.h>
#include <linux/sched/task_stack.h>

#include "helpers.h"

static __always_inline struct perf_regs_stacks current_stacks(struct pt_regs *user)
{
	return (struct perf_regs_stacks){
		.sp		= user_stack_pointer(user),
		.top		= current->perf_stack_top,
		.interrupted	= current->perf_interrupted_sp,
		.signal_start	= current->sas_ss_sp,
		.signal_size	= current->sas_ss_size,
	};
}

u16 __perf_regs_ustack_size(struct perf_event *event, struct perf_sample_data *data, u16 size)
{
	struct perf_regs_stacks stacks;

	if (!READ_ONCE((event->parent ?: event)->live_stack) && !perf_regs_live_stacks())
		return size;

	stacks = current_stacks(data->regs_user.regs);
	return perf_regs_stack_in_use(size, &stacks);
}

void __perf_regs_clone_stack(struct task_struct *child, unsigned long sp)
{
	struct perf_regs_stacks stacks = current_stacks(current_pt_regs());

	if (perf_regs_stack_is_new(sp, &stacks))
		perf_regs_start_stack(child, sp);
}

void __perf_regs_enter_handler(void)
{
	struct perf_regs_stacks stacks = current_stacks(current_pt_regs());

	perf_regs_stack_enter_handler(current->sas_ss_flags & SS_AUTODISARM, &stacks);
	WRITE_ONCE(current->perf_stack_top, stacks.top);
	WRITE_ONCE(current->perf_interrupted_sp, stacks.interrupted);
}
