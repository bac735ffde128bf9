/* SPDX-License-Identifier: GPL-2.0-only */
/* The compiler reads this before each file that touches the LBR MSRs. */
#include <linux/perf_event.h>

#include <asm/msr.h>
#include <asm/processor.h>
#if __has_include("asm/cpuid/api.h")
#include <asm/cpuid/api.h>
#endif

#include "lbr_model.h"

#ifdef rdmsrq
#undef rdmsrq
#define rdmsrq(msr, value)	((value) = lbr_model_rdmsr(msr))
#define wrmsrq(...)		lbr_model_wrmsr(__VA_ARGS__)
#define wrmsrq_safe(...)	lbr_model_wrmsr_safe(__VA_ARGS__)
#else
#undef rdmsrl
#define rdmsrl(msr, value)	((value) = lbr_model_rdmsr(msr))
#define wrmsrl(...)		lbr_model_wrmsr(__VA_ARGS__)
#define wrmsrl_safe(...)	lbr_model_wrmsr_safe(__VA_ARGS__)
#endif
#define cpuid(...)		lbr_model_cpuid(__VA_ARGS__)
