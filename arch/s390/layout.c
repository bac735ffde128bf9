// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	STRUCT(pt_regs);
	FIELD(pt_regs, psw);
	FIELD(pt_regs, gprs);
	END();
}

static void __used task(void)
{
	MODULE(task);
	USIZE(FLAGS, offsetof(struct task_struct, thread_info.flags));
#ifdef TIF_31BIT
	USIZE(COMPAT, BIT(TIF_31BIT));
#else
	USIZE(COMPAT, 0);
#endif
	END();
}
