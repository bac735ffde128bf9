// SPDX-License-Identifier: GPL-2.0-only
#include <asm/cpufeature.h>
#include <asm/processor.h>

#include "helpers.h"

u64 perf_regs_helper_vdso(void)
{
	return (unsigned long)current->mm->context.vdso;
}

bool perf_regs_helper_system_supports_sve(void)
{
	return system_supports_sve();
}

unsigned int perf_regs_helper_current_sve_vl(void)
{
	return task_get_sve_vl(current);
}
