/* SPDX-License-Identifier: GPL-2.0-only */
/* arm64's own helpers. bindgen reads this file. */
#ifndef _PERF_REGS_ARM64_HELPERS_H
#define _PERF_REGS_ARM64_HELPERS_H

#include "../../helpers.h"

bool perf_regs_helper_system_supports_sve(void);
unsigned int perf_regs_helper_current_sve_vl(void);

#endif /* _PERF_REGS_ARM64_HELPERS_H */
