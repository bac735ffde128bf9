// SPDX-License-Identifier: GPL-2.0-only
#include "helpers.h"

#if PERF_REGS_HAVE_UFPU
#include <asm/fpu.h>
#else
#include <asm/fpu/api.h>
#endif

u64 perf_regs_helper_vdso(void)
{
	return current->mm->context.vdso_base;
}

/*
 * Entry to the kernel leaves the task's values in the CPU, so its save area is
 * stale until somebody asks. The way back to user mode then loads them again.
 */
void perf_regs_helper_user_fprs(u64 *fprs)
{
	struct thread_struct *thread = &current->thread;

	if (current->flags & PF_KTHREAD)
		return;

#if PERF_REGS_HAVE_UFPU
	save_user_fpu_regs();
#pragma GCC unroll 16
	for (int i = 0; i < __NUM_FPRS; i++)
		fprs[i] = thread->ufpu.vxrs[i].high;
#else
	save_fpu_regs();
	if (MACHINE_HAS_VX)
		convert_vx_to_fp((freg_t *)fprs, thread->fpu.vxrs);
	else
		memcpy(fprs, thread->fpu.fprs, sizeof(thread->fpu.fprs));
#endif
}
