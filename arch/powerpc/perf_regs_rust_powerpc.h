/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_PERF_REGS_RUST_POWERPC_H
#define _LINUX_PERF_REGS_RUST_POWERPC_H

#include <asm/interrupt.h>

/* The driver takes such a frame's sample from SIAR, which may be the kernel's in any mode. */
static inline bool perf_regs_has_record(struct pt_regs *regs)
{
	return TRAP(regs) == INTERRUPT_PERFMON && regs->result;
}

#define perf_regs_has_record perf_regs_has_record

#endif /* _LINUX_PERF_REGS_RUST_POWERPC_H */
