// SPDX-License-Identifier: GPL-2.0-only
#include "helpers.h"

/* The PMU driver sets it, and the perf core reads it too. */
u64 PERF_REG_EXTENDED_MASK;

u64 perf_regs_helper_vdso(void)
{
	return (unsigned long)current->mm->context.vdso;
}

u64 perf_regs_helper_extended_mask(void)
{
	return PERF_REG_EXTENDED_MASK;
}

bool perf_regs_helper_has_sier(void)
{
	return is_sier_available();
}

#if !PERF_REGS_HAVE_ARCH_MISC_FLAGS
#define perf_arch_instruction_pointer	perf_instruction_pointer
#define perf_arch_misc_flags		perf_misc_flags
#endif

u64 perf_regs_helper_recorded_ip(struct pt_regs *regs)
{
	return perf_arch_instruction_pointer(regs);
}

u16 perf_regs_helper_recorded_mode(struct pt_regs *regs)
{
	return perf_arch_misc_flags(regs);
}

#define SPECIAL_REGISTER(name)	case PERF_REG_POWERPC_##name: return mfspr(SPRN_##name)

u64 perf_regs_helper_pmu_register(unsigned int number)
{
	/* The driver keeps what the counters held when the interrupt came. */
	if (number >= PERF_REG_POWERPC_PMC1 && number <= PERF_REG_POWERPC_PMC6)
		return get_pmcs_ext_regs(number - PERF_REG_POWERPC_PMC1);

	switch (number) {
	SPECIAL_REGISTER(SIAR);
	SPECIAL_REGISTER(SDAR);
	SPECIAL_REGISTER(SIER2);
	SPECIAL_REGISTER(SIER3);
	SPECIAL_REGISTER(MMCR0);
	SPECIAL_REGISTER(MMCR1);
	SPECIAL_REGISTER(MMCR2);
	SPECIAL_REGISTER(MMCR3);
	}
	return 0;
}
