// SPDX-License-Identifier: GPL-2.0-only
/* The state of the vector unit, and the stores. They change nothing that the task can see. */
#include <asm/fpu/api.h>

#include "helpers.h"

bool perf_regs_helper_has_avx(void)
{
	return cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL);
}

bool perf_regs_helper_fpu_is_loaded(void)
{
	return !test_thread_flag(TIF_NEED_FPU_LOAD);
}

/* XSAVE leaves out a part that is in its initial state, and then this is NULL. */
const void *perf_regs_helper_saved_vectors(bool high_halves)
{
	union fpregs_state *saved = &x86_task_fpu(current)->fpstate->regs;

	if (!cpu_feature_enabled(X86_FEATURE_XSAVE))
		return saved->fxsave.xmm_space;

	return get_xsave_addr(&saved->xsave, high_halves ? XFEATURE_YMM : XFEATURE_SSE);
}

#define FOR_EACH_VECTOR(instruction)						\
	".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"	\
	instruction "\n"							\
	".endr"

void perf_regs_helper_store_xmm(void *to)
{
	asm volatile(FOR_EACH_VECTOR("movdqu %%xmm\\n, 16 * \\n(%0)") : : "r" (to) : "memory");
}

void perf_regs_helper_store_ymm(void *to)
{
	asm volatile(FOR_EACH_VECTOR("vmovdqu %%ymm\\n, 32 * \\n(%0)") : : "r" (to) : "memory");
}
