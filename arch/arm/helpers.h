/* SPDX-License-Identifier: GPL-2.0-only */
/* 32-bit Arm needs no helper of its own. bindgen reads this file. */
#ifndef _PERF_REGS_ARM_HELPERS_H
#define _PERF_REGS_ARM_HELPERS_H

#include "../../helpers.h"

#endif /* _PERF_REGS_ARM_HELPERS_H */
