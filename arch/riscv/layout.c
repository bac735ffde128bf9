// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	STRUCT(pt_regs);
	FIELD(pt_regs, epc);
	FIELD(pt_regs, t6);
	END();
}

static void __used task(void)
{
	MODULE(task);
	USIZE(FLAGS, offsetof(struct task_struct, thread_info.flags));
	USIZE(COMPAT, IS_ENABLED(CONFIG_COMPAT) ? BIT(TIF_32BIT) : 0);
	END();
}
