/* SPDX-License-Identifier: GPL-2.0-only */
/* arm64's own helpers. bindgen reads this file. */
#ifndef _PERF_REGS_ARM64_HELPERS_H
#define _PERF_REGS_ARM64_HELPERS_H

#include "../../helpers.h"

bool perf_regs_helper_system_supports_sve(void);
bool perf_regs_is_streaming(void);
unsigned int perf_regs_helper_current_sve_vl(void);

/* In vectors.c. A store puts each register of @mask @stride bytes after the one before. */
bool perf_regs_helper_has_fpsimd(void);
unsigned int perf_regs_helper_longest_vl(void);
bool perf_regs_helper_fpsimd_is_loaded(void);
unsigned int perf_regs_helper_loaded_vl(void);
bool perf_regs_helper_has_ffr(void);
const void *perf_regs_helper_saved_neon(void);
const void *perf_regs_helper_saved_sve(void);
void perf_regs_helper_store_v(u32 mask, void *to, unsigned long stride);
void perf_regs_helper_store_z(u32 mask, void *to, unsigned long stride);
void perf_regs_helper_store_p(u32 mask, void *to, unsigned long stride);

#endif /* _PERF_REGS_ARM64_HELPERS_H */
