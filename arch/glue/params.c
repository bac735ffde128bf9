// SPDX-License-Identifier: GPL-2.0-only
/* perf_regs.skid= on the kernel command line. */
#include <linux/moduleparam.h>
#include <linux/string.h>

#include "helpers.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "perf_regs."

static bool skid_zero __ro_after_init;

static int skid_set(const char *value, const struct kernel_param *kp)
{
	if (strcasecmp(value, "vdso") && strcasecmp(value, "zero")) {
		pr_err("perf_regs.skid must be vdso or zero\n");
		return -EINVAL;
	}

	skid_zero = !strcasecmp(value, "zero");
	return 0;
}

static int skid_get(char *buffer, const struct kernel_param *kp)
{
	return scnprintf(buffer, PAGE_SIZE, "%s\n", skid_zero ? "zero" : "vdso");
}

static const struct kernel_param_ops skid_ops = {
	.set = skid_set,
	.get = skid_get,
};
module_param_cb(skid, &skid_ops, NULL, 0444);
MODULE_PARM_DESC(skid, "Where a sample that skidded into the kernel points: vdso (default) or zero");

bool perf_regs_helper_skid_zero(void)
{
	return skid_zero;
}
