// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	LAYOUT_STRUCT(pt_regs);
	LAYOUT_FIELD(pt_regs, gpr);
	LAYOUT_FIELD(pt_regs, msr);
	LAYOUT_FIELD(pt_regs, orig_gpr3);
	LAYOUT_FIELD(pt_regs, trap);
	LAYOUT_FIELD(pt_regs, dar);
	LAYOUT_FIELD(pt_regs, dsisr);
	LAYOUT_FIELD(pt_regs, result);
	LAYOUT_END();

	LAYOUT_VALUE(EXTENDED_MASK_WIDEST, PERF_REG_PMU_MASK_31);
}

static void __used task(void)
{
	LAYOUT_USIZE(COMPAT_FLAG, BIT(TIF_32BIT));
}
