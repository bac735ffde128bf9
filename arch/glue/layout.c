// SPDX-License-Identifier: GPL-2.0-only
/* The layouts and constants that every architecture has. */
#include "helpers.h"
#include "layout.h"

#define SAMPLE(name)		VALUE(name, PERF_SAMPLE_##name)

/* The mask of extended registers may be a variable, which the PMU driver sets. */
#define IS_FIXED(mask)		__builtin_constant_p(mask)
#define IF_FIXED(mask)		(IS_FIXED(mask) ? (mask) : 0)

static void __used stacks(void)
{
	STRUCT(perf_regs_stacks);
	FIELD(perf_regs_stacks, sp);
	FIELD(perf_regs_stacks, top);
	FIELD(perf_regs_stacks, signal_start);
	FIELD(perf_regs_stacks, signal_size);
	END();
}

static void __used perf_core(void)
{
	STRUCT(perf_regs);
	FIELD(perf_regs, abi);
	FIELD(perf_regs, regs);
	END();

	STRUCT(perf_output_handle);
	FIELD(perf_output_handle, size);
	FIELD(perf_output_handle, addr);
	END();

	STRUCT(perf_event_attr);
	FIELD(perf_event_attr, sample_type);
	FIELD(perf_event_attr, sample_regs_user);
	FIELD(perf_event_attr, sample_regs_intr);
	END();

	STRUCT(perf_sample_data);
	FIELD(perf_sample_data, sample_flags);
	FIELD(perf_sample_data, ip);
	FIELD(perf_sample_data, addr);
	FIELD(perf_sample_data, callchain);
	FIELD(perf_sample_data, br_stack);
	FIELD(perf_sample_data, regs_user);
	FIELD(perf_sample_data, regs_intr);
	END();

	STRUCT(perf_callchain_entry);
	FIELD(perf_callchain_entry, nr);
	END();

	STRUCT(perf_branch_stack);
	FIELD(perf_branch_stack, nr);
	FIELD(perf_branch_stack, entries);
	END();

	STRUCT(perf_branch_entry);
	FIELD(perf_branch_entry, from);
	FIELD(perf_branch_entry, to);
	END();

	MODULE(sample);
	SAMPLE(IP);
	SAMPLE(ADDR);
	SAMPLE(CALLCHAIN);
	SAMPLE(BRANCH_STACK);
	SAMPLE(REGS_USER);
	SAMPLE(REGS_INTR);
	SAMPLE(PHYS_ADDR);
	SAMPLE(DATA_PAGE_SIZE);
	SAMPLE(CODE_PAGE_SIZE);
	SAMPLE(MAX);
	SAMPLE(BRANCH_USER);
	SAMPLE(BRANCH_KERNEL);
	SAMPLE(BRANCH_CALL_STACK);
	SAMPLE(REGS_ABI_NONE);
	SAMPLE(REGS_ABI_32);
	SAMPLE(REGS_ABI_64);
	END();

	VALUE(EXTENDED_MASK_IS_FIXED, IS_FIXED(PERF_REG_EXTENDED_MASK));
	/* In halves, since a 32-bit compiler has no 64-bit immediates. */
	VALUE(EXTENDED_MASK_HIGH, (s32)upper_32_bits(IF_FIXED(PERF_REG_EXTENDED_MASK)));
	VALUE(EXTENDED_MASK_LOW, (s32)lower_32_bits(IF_FIXED(PERF_REG_EXTENDED_MASK)));
	VALUE(EINVAL, EINVAL);
}
