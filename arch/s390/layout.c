// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	LAYOUT_STRUCT(pt_regs);
	LAYOUT_FIELD(pt_regs, psw);
	LAYOUT_FIELD(pt_regs, gprs);
	LAYOUT_END();
}

static void __used task(void)
{
#ifdef TIF_31BIT
	LAYOUT_USIZE(COMPAT_FLAG, BIT(TIF_31BIT));
#else
	LAYOUT_USIZE(COMPAT_FLAG, 0);
#endif
}
