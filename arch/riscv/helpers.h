/* SPDX-License-Identifier: GPL-2.0-only */
/* RISC-V's own helpers. bindgen reads this file. */
#ifndef _PERF_REGS_RISCV_HELPERS_H
#define _PERF_REGS_RISCV_HELPERS_H

#include "../../helpers.h"

/* In vectors.c. The store puts each register of @mask @stride bytes after the one before. */
unsigned long perf_regs_helper_vector_length(void);
bool perf_regs_helper_vectors_are_used(void);
const void *perf_regs_helper_saved_vectors(void);
void perf_regs_helper_store_vectors(unsigned long mask, void *to, unsigned long stride);

#endif /* _PERF_REGS_RISCV_HELPERS_H */
