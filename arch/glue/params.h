/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _PERF_REGS_PARAMS_H
#define _PERF_REGS_PARAMS_H

#include <linux/moduleparam.h>

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "perf_regs."

/* A parameter that is one of two words. The first is the default. */
struct perf_regs_choice {
	const char *words[2];
	bool second;
};

extern const struct kernel_param_ops perf_regs_choice_ops;

#endif /* _PERF_REGS_PARAMS_H */
