// SPDX-License-Identifier: GPL-2.0-only
/* The layouts and constants that every architecture has. */
#include "helpers.h"
#include "layout.h"

#define LAYOUT_SAMPLE(name)	LAYOUT_VALUE(name, PERF_SAMPLE_##name)

/* The mask of extended registers may be a variable, which the PMU driver sets. */
#define LAYOUT_MASK_IS_FIXED	__builtin_constant_p(PERF_REG_EXTENDED_MASK)
#define LAYOUT_FIXED_MASK	(LAYOUT_MASK_IS_FIXED ? PERF_REG_EXTENDED_MASK : 0)

static void __used stacks(void)
{
	LAYOUT_STRUCT(perf_regs_stacks);
	LAYOUT_FIELD(perf_regs_stacks, sp);
	LAYOUT_FIELD(perf_regs_stacks, top);
	LAYOUT_FIELD(perf_regs_stacks, interrupted);
	LAYOUT_FIELD(perf_regs_stacks, signal_start);
	LAYOUT_FIELD(perf_regs_stacks, signal_size);
	LAYOUT_END();
}

static void __used any_task(void)
{
	LAYOUT_MODULE(task);
	LAYOUT_USIZE(STACK, offsetof(struct task_struct, stack));
	LAYOUT_USIZE(HAS_THREAD_INFO, IS_ENABLED(CONFIG_THREAD_INFO_IN_TASK));
	LAYOUT_USIZE(FLAGS, offsetof(struct thread_info, flags));
	LAYOUT_END();
}

static void __used perf_core(void)
{
	LAYOUT_STRUCT(perf_regs);
	LAYOUT_FIELD(perf_regs, abi);
	LAYOUT_FIELD(perf_regs, regs);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_output_handle);
	LAYOUT_FIELD(perf_output_handle, size);
	LAYOUT_FIELD(perf_output_handle, addr);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_event_attr);
	LAYOUT_FIELD(perf_event_attr, sample_type);
	LAYOUT_FIELD(perf_event_attr, sample_regs_user);
	LAYOUT_FIELD(perf_event_attr, sample_regs_intr);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_sample_data);
	LAYOUT_FIELD(perf_sample_data, sample_flags);
	LAYOUT_FIELD(perf_sample_data, ip);
	LAYOUT_FIELD(perf_sample_data, addr);
	LAYOUT_FIELD(perf_sample_data, callchain);
	LAYOUT_FIELD(perf_sample_data, br_stack);
	LAYOUT_FIELD(perf_sample_data, regs_user);
	LAYOUT_FIELD(perf_sample_data, regs_intr);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_callchain_entry);
	LAYOUT_FIELD(perf_callchain_entry, nr);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_branch_stack);
	LAYOUT_FIELD(perf_branch_stack, nr);
	LAYOUT_FIELD(perf_branch_stack, entries);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_branch_entry);
	LAYOUT_FIELD(perf_branch_entry, from);
	LAYOUT_FIELD(perf_branch_entry, to);
	LAYOUT_END();

	LAYOUT_MODULE(sample);
	LAYOUT_SAMPLE(IP);
	LAYOUT_SAMPLE(ADDR);
	LAYOUT_SAMPLE(CALLCHAIN);
	LAYOUT_SAMPLE(BRANCH_STACK);
	LAYOUT_SAMPLE(REGS_USER);
	LAYOUT_SAMPLE(REGS_INTR);
	LAYOUT_SAMPLE(PHYS_ADDR);
	LAYOUT_SAMPLE(AUX);
	LAYOUT_SAMPLE(DATA_PAGE_SIZE);
	LAYOUT_SAMPLE(CODE_PAGE_SIZE);
	LAYOUT_SAMPLE(MAX);
	LAYOUT_SAMPLE(BRANCH_USER);
	LAYOUT_SAMPLE(BRANCH_KERNEL);
	LAYOUT_SAMPLE(BRANCH_CALL_STACK);
	LAYOUT_SAMPLE(REGS_ABI_NONE);
	LAYOUT_SAMPLE(REGS_ABI_32);
	LAYOUT_SAMPLE(REGS_ABI_64);
	LAYOUT_END();

	LAYOUT_VALUE(EXTENDED_MASK_IS_FIXED, LAYOUT_MASK_IS_FIXED);
	/* In halves, since a 32-bit compiler has no 64-bit immediates. */
	LAYOUT_VALUE(EXTENDED_MASK_HIGH,
		     (s32)upper_32_bits(LAYOUT_FIXED_MASK));
	LAYOUT_VALUE(EXTENDED_MASK_LOW,
		     (s32)lower_32_bits(LAYOUT_FIXED_MASK));
	LAYOUT_VALUE(EINVAL, EINVAL);
	LAYOUT_VALUE(CORE_FILTERS_GUESTS, PERF_REGS_HAVE_GUEST_FILTER);
}
