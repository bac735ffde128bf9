// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

static void __used frame(void)
{
	STRUCT(pt_regs);
	FIELD(pt_regs, regs);
	FIELD(pt_regs, cp0_status);
	FIELD(pt_regs, cp0_cause);
	FIELD(pt_regs, cp0_epc);
	END();
}

#ifdef CONFIG_64BIT
static void __used task(void)
{
	MODULE(task);
	BUILD_BUG_ON(IS_ENABLED(CONFIG_THREAD_INFO_IN_TASK));
	USIZE(THREAD_INFO, offsetof(struct task_struct, stack));
	USIZE(FLAGS, offsetof(struct thread_info, flags));
	USIZE(NARROW_REGISTERS, _TIF_32BIT_REGS);
	END();
}
#endif
