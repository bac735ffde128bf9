// SPDX-License-Identifier: GPL-2.0-only
/* Gathers what the Rust code needs to know about a task's user stacks. */
#include <linux/perf_regs_rust_task.h>
#include <linux/sched/task_stack.h>

#include "helpers.h"

/* The SIMD block of REGS_INTR: four counts, then the vectors and the predicates. */
static unsigned int simd_words(struct perf_event *event)
{
#ifdef PERF_PMU_CAP_SIMD_REGS
	const struct perf_event_attr *attr = &event->attr;

	if (event_has_simd_regs(event)) {
		unsigned int vectors = hweight64(attr->sample_simd_vec_reg_intr);
		unsigned int predicates = hweight32(attr->sample_simd_pred_reg_intr);

		return 4 + vectors * attr->sample_simd_vec_reg_qwords +
		       predicates * attr->sample_simd_pred_reg_qwords;
	}
#endif
	return 0;
}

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

u16 __perf_regs_ustack_size(struct perf_event *event, struct perf_sample_data *data,
			    u16 size, u16 header_size)
{
	u32 uncounted = event->attr.sample_type;
	struct perf_regs_stacks stacks;

	if (PERF_REGS_HAVE_DYN_SIZE)
		uncounted &= ~data->sample_flags;

	size = perf_regs_stack_that_fits(size, header_size, uncounted,
					 event->nr_regs_intr + simd_words(event));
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
