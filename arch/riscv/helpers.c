// SPDX-License-Identifier: GPL-2.0-only
#include "helpers.h"

u64 perf_regs_helper_vdso(void)
{
	return (unsigned long)current->mm->context.vdso;
}
