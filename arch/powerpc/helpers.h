/* SPDX-License-Identifier: GPL-2.0-only */
/* PowerPC's own helpers. bindgen reads this file. */
#ifndef _PERF_REGS_POWERPC_HELPERS_H
#define _PERF_REGS_POWERPC_HELPERS_H

#include "../../helpers.h"

u64 perf_regs_helper_extended_mask(void);
bool perf_regs_helper_has_sier(void);
u64 perf_regs_helper_pmu_register(unsigned int number);

/* The IP and the misc flags that the perf core would give a sample at @regs. */
u64 perf_regs_helper_recorded_ip(struct pt_regs *regs);
u16 perf_regs_helper_recorded_mode(struct pt_regs *regs);

#endif /* _PERF_REGS_POWERPC_HELPERS_H */
