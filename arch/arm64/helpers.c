// SPDX-License-Identifier: GPL-2.0-only
#include <asm/cpufeature.h>
#include <asm/fpsimd.h>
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

bool perf_regs_is_streaming(void)
{
	if (!system_supports_sme() || test_thread_flag(TIF_FOREIGN_FPSTATE))
		return thread_sm_enabled(&current->thread);

	return read_sysreg_s(SYS_SVCR) & SVCR_SM_MASK;
}

unsigned int perf_regs_helper_current_sve_vl(void)
{
	return perf_regs_is_streaming() ? task_get_sme_vl(current) : task_get_sve_vl(current);
}
