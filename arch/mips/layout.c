// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	LAYOUT_STRUCT(pt_regs);
	LAYOUT_FIELD(pt_regs, regs);
	LAYOUT_FIELD(pt_regs, cp0_status);
	LAYOUT_FIELD(pt_regs, cp0_cause);
	LAYOUT_FIELD(pt_regs, cp0_epc);
	LAYOUT_END();
}

static void __used task(void)
{
	/* It is set for o32, and clear for n32 and n64. User code cannot change it. */
	LAYOUT_USIZE(COMPAT_FLAG, IS_ENABLED(CONFIG_64BIT) ? _TIF_32BIT_REGS : 0);
}
