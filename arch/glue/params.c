// SPDX-License-Identifier: GPL-2.0-only
/* perf_regs.skid= and perf_regs.lbr= on the kernel command line. */
#include <linux/moduleparam.h>
#include <linux/string.h>

#include "helpers.h"
#ifdef CONFIG_PERF_REGS_RUST_LBR
#include "lbr.h"
#endif

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "perf_regs."

/* A parameter that is one of two words. The first is the default. */
struct choice {
	const char *words[2];
	bool second;
};

static int choice_set(const char *value, const struct kernel_param *kp)
{
	struct choice *choice = kp->arg;

	if (strcasecmp(value, choice->words[0]) && strcasecmp(value, choice->words[1])) {
		pr_err("%s must be %s or %s\n", kp->name, choice->words[0], choice->words[1]);
		return -EINVAL;
	}

	choice->second = !strcasecmp(value, choice->words[1]);
	return 0;
}

static int choice_get(char *buffer, const struct kernel_param *kp)
{
	const struct choice *choice = kp->arg;

	return scnprintf(buffer, PAGE_SIZE, "%s\n", choice->words[choice->second]);
}

static const struct kernel_param_ops choice_ops = {
	.set = choice_set,
	.get = choice_get,
};

static struct choice skid __ro_after_init = { .words = { "vdso", "zero" } };
module_param_cb(skid, &choice_ops, &skid, 0444);
MODULE_PARM_DESC(skid, "Where a sample that skidded into the kernel points: vdso (default) or zero");

bool perf_regs_helper_skid_zero(void)
{
	return skid.second;
}

#ifdef CONFIG_PERF_REGS_RUST_LBR
static struct choice lbr __ro_after_init = { .words = { "callstack", "all" } };
module_param_cb(lbr, &choice_ops, &lbr, 0444);
MODULE_PARM_DESC(lbr, "Which branch stacks survive a context switch: callstack (default) or all");

bool perf_regs_helper_lbr_all(void)
{
	return lbr.second;
}
#endif
