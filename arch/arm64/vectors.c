// SPDX-License-Identifier: GPL-2.0-only
/* The state of the vector unit, and the stores. They change nothing that the task can see. */
#include <asm/cpufeature.h>
#include <asm/fpsimd.h>

#include "helpers.h"

bool perf_regs_helper_has_fpsimd(void)
{
	return system_supports_fpsimd();
}

unsigned int perf_regs_helper_longest_vl(void)
{
	return max(system_supports_sve() ? sve_max_vl() : 0,
		   system_supports_sme() ? sme_max_vl() : 0);
}

bool perf_regs_helper_fpsimd_is_loaded(void)
{
	return !test_thread_flag(TIF_FOREIGN_FPSTATE);
}

/* In bytes, or 0 if the CPU has only the task's V registers. */
unsigned int perf_regs_helper_loaded_vl(void)
{
	return test_thread_flag(TIF_SVE) || perf_regs_is_streaming() ? sve_get_vl() : 0;
}

bool perf_regs_helper_has_ffr(void)
{
	return !perf_regs_is_streaming() || system_supports_fa64();
}

const void *perf_regs_helper_saved_neon(void)
{
	return current->thread.uw.fpsimd_state.vregs;
}

const void *perf_regs_helper_saved_sve(void)
{
	return current->thread.fp_type == FP_STATE_SVE ? current->thread.sve_state : NULL;
}

#define STORE_IF_WANTED(prefix)				\
	"	tbz	%w[mask], #\\n, 1f\n"		\
	"	str	" prefix "\\n, [%[to]]\n"	\
	"	add	%[to], %[to], %[stride]\n"	\
	"1:"

/* Unlike NEON's own stores, these are allowed in streaming mode. */
void perf_regs_helper_store_v(u32 mask, void *to, unsigned long stride)
{
	if (mask == U32_MAX && stride == sizeof(__uint128_t)) {
		asm volatile(__FPSIMD_PREAMBLE
			     "	stp	q0, q1, [%0, #0];	stp	q2, q3, [%0, #32]\n"
			     "	stp	q4, q5, [%0, #64];	stp	q6, q7, [%0, #96]\n"
			     "	stp	q8, q9, [%0, #128];	stp	q10, q11, [%0, #160]\n"
			     "	stp	q12, q13, [%0, #192];	stp	q14, q15, [%0, #224]\n"
			     "	stp	q16, q17, [%0, #256];	stp	q18, q19, [%0, #288]\n"
			     "	stp	q20, q21, [%0, #320];	stp	q22, q23, [%0, #352]\n"
			     "	stp	q24, q25, [%0, #384];	stp	q26, q27, [%0, #416]\n"
			     "	stp	q28, q29, [%0, #448];	stp	q30, q31, [%0, #480]\n"
			     : : "r" (to) : "memory");
		return;
	}

	asm volatile(__FPSIMD_PREAMBLE FOR_EACH_Z_REG("n", STORE_IF_WANTED("q"))
		     : [to] "+&r" (to) : [mask] "r" (mask), [stride] "r" (stride) : "memory");
}

void perf_regs_helper_store_z(u32 mask, void *to, unsigned long stride)
{
	asm volatile(__SVE_PREAMBLE FOR_EACH_Z_REG("n", STORE_IF_WANTED("z"))
		     : [to] "+&r" (to) : [mask] "r" (mask), [stride] "r" (stride) : "memory");
}

void perf_regs_helper_store_p(u32 mask, void *to, unsigned long stride)
{
	u64 p0[4];

	asm volatile(__SVE_PREAMBLE FOR_EACH_P_REG("n", STORE_IF_WANTED("p"))
		     : [to] "+&r" (to) : [mask] "r" (mask), [stride] "r" (stride) : "memory");

	/* FFR can be read only by way of a predicate, which is then put back. */
	if (mask & BIT(SVE_NUM_PREGS))
		asm volatile(__SVE_PREAMBLE
			     "	str	p0, [%[p0]]\n"
			     "	rdffr	p0.b\n"
			     "	str	p0, [%[to]]\n"
			     "	ldr	p0, [%[p0]]\n"
			     : : [to] "r" (to), [p0] "r" (p0) : "memory");
}
