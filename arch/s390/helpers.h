/* SPDX-License-Identifier: GPL-2.0-only */
/* s390's own helper. bindgen reads this file. */
#ifndef _PERF_REGS_S390_HELPERS_H
#define _PERF_REGS_S390_HELPERS_H

#include "../../helpers.h"

/* Fill in f0 to f15 of the current task, unless it is a kernel thread. */
void perf_regs_helper_user_fprs(u64 *fprs);

#endif /* _PERF_REGS_S390_HELPERS_H */
