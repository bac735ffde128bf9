// SPDX-License-Identifier: GPL-2.0-only
#include "helpers.h"

u64 perf_regs_helper_vdso(void)
{
#ifdef CONFIG_VDSO
	return current->mm->context.vdso;
#else
	return 0;
#endif
}
