// SPDX-License-Identifier: GPL-2.0-only
/* The perf_regs.* parameters: on the kernel command line, and under /sys/module/perf_regs. */
#include <linux/string.h>

#include "helpers.h"
#include "params.h"

/* In any letter case. "echo" adds a newline, and a script saved on Windows a carriage return. */
static bool is_word(const char *value, const char *word)
{
	size_t length = strlen(word);

	value = skip_spaces(value);
	return !strncasecmp(value, word, length) && !*skip_spaces(value + length);
}

static int choice_set(const char *value, const struct kernel_param *kp)
{
	struct perf_regs_choice *choice = kp->arg;

	if (!is_word(value, choice->words[0]) && !is_word(value, choice->words[1])) {
		pr_err("%s must be %s or %s\n", kp->name, choice->words[0], choice->words[1]);
		return -EINVAL;
	}

	WRITE_ONCE(choice->second, is_word(value, choice->words[1]));
	return 0;
}

static int choice_get(char *buffer, const struct kernel_param *kp)
{
	const struct perf_regs_choice *choice = kp->arg;

	return scnprintf(buffer, PAGE_SIZE, "%s\n", choice->words[choice->second]);
}

const struct kernel_param_ops perf_regs_choice_ops = {
	.set = choice_set,
	.get = choice_get,
};

static struct perf_regs_choice skid __ro_after_init = { .words = { "vdso", "zero" } };
module_param_cb(skid, &perf_regs_choice_ops, &skid, 0444);
MODULE_PARM_DESC(skid, "Where a sample that skidded into the kernel points: vdso (default) or zero");

bool perf_regs_helper_skid_zero(void)
{
	return skid.second;
}

static struct perf_regs_choice stack __read_mostly = { .words = { "requested", "live" } };
module_param_cb(stack, &perf_regs_choice_ops, &stack, 0644);
MODULE_PARM_DESC(stack, "How much user stack a sample copies: requested (default) or live");

bool perf_regs_live_stacks(void)
{
	return READ_ONCE(stack.second);
}
