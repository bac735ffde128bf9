// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	LAYOUT_STRUCT(pt_regs);
	LAYOUT_FIELD(pt_regs, uregs);
	LAYOUT_END();
}

static void __used task(void)
{
	LAYOUT_USIZE(COMPAT_FLAG, 0);
}
