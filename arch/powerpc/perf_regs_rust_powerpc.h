/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_PERF_REGS_RUST_POWERPC_H
#define _LINUX_PERF_REGS_RUST_POWERPC_H

#include <asm/interrupt.h>

/* The driver takes such a frame's sample from SIAR, which may be the kernel's in any mode. */
#define perf_regs_has_record(regs)	(TRAP(regs) == INTERRUPT_PERFMON && (regs)->result)

#endif /* _LINUX_PERF_REGS_RUST_POWERPC_H */
