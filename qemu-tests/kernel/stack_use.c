// SPDX-License-Identifier: GPL-2.0-only
/*
 * With "perf_regs_stack_use" on the command line, log the deepest stack that
 * preparing and writing a sample with both dumps takes, wherever in it a page
 * ends. The stack is painted beforehand, so this works for any backend.
 */
#include <linux/init.h>
#include <linux/irqflags.h>
#include <linux/thread_info.h>

#include "record.h"

#define PAINT		0x5a
#define PAINTED		2048
#define RECORD_WORDS	80

static bool wanted __initdata;
static u64 tail[RECORD_WORDS] __initdata;
static u64 first_page[PAGE_SIZE / sizeof(u64)] __initdata;
static struct perf_sample_data data __initdata;
static struct pt_regs regs __initdata;

static int __init want_stack_use(char *unused)
{
	wanted = true;
	return 1;
}
__setup("perf_regs_stack_use", want_stack_use);

static noinline __no_sanitize_address int __init
depth(struct perf_output_handle *handle, struct perf_event *event)
{
	u8 *top = (u8 *)current_stack_pointer;
	int i;

	for (i = PAINTED; i > 0; i--)
		WRITE_ONCE(top[-i], PAINT);

	perf_regs_test_record(handle, event, &data, &regs);

	for (i = PAINTED; i > 0 && READ_ONCE(top[-i]) == PAINT; i--)
		;
	return i;
}

static int __init log_stack_use(void)
{
	struct perf_event_attr attr = {
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR,
	};
	struct perf_output_handle handle;
	struct perf_event *event;
	int i, deepest = 0;

	if (!wanted)
		return 0;

	/* Every architecture has these, and a stock MIPS kernel warns above. */
	for (i = 0; i < 24; i++) {
		if (!perf_reg_validate(BIT_ULL(i)))
			attr.sample_regs_user |= BIT_ULL(i);
	}
	attr.sample_regs_intr = attr.sample_regs_user;

	event = perf_regs_test_event(&attr);
	if (!event)
		return -ENODEV;

	local_irq_disable();
	for (i = 1; i <= RECORD_WORDS; i++) {
		perf_sample_data_init(&data, 0, 1);
		perf_regs_test_open_ring(&handle, tail, i * sizeof(u64), first_page);
		deepest = max(deepest, depth(&handle, event));
	}
	local_irq_enable();

	perf_event_release_kernel(event);
	pr_info("perf_regs_stack_use: %d\n", deepest);
	return 0;
}
late_initcall(log_stack_use);
