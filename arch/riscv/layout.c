// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	LAYOUT_STRUCT(pt_regs);
	LAYOUT_FIELD(pt_regs, epc);
	LAYOUT_FIELD(pt_regs, t6);
	LAYOUT_END();
}

static void __used task(void)
{
	LAYOUT_USIZE(COMPAT_FLAG, IS_ENABLED(CONFIG_COMPAT) ? BIT(TIF_32BIT) : 0);
}
