// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	STRUCT(pt_regs);
	FIELD(pt_regs, gpr);
	FIELD(pt_regs, msr);
	FIELD(pt_regs, orig_gpr3);
	FIELD(pt_regs, trap);
	FIELD(pt_regs, dar);
	FIELD(pt_regs, dsisr);
	END();

	VALUE(EXTENDED_MASK_WIDEST, PERF_REG_PMU_MASK_31);
}

static void __used task(void)
{
	MODULE(task);
	USIZE(FLAGS, offsetof(struct task_struct, thread_info.flags));
	USIZE(COMPAT, BIT(TIF_32BIT));
	END();
}
