// SPDX-License-Identifier: GPL-2.0-only
/*
 * With "perf_regs_vector_loop" on the command line, let software events reach
 * the perf core's own loop over vector registers, so that it can be timed. No
 * stock kernel has a backend for that loop. This one reads no register and only
 * looks a word up, so any real one would cost more.
 */
#include <linux/init.h>
#include <linux/perf_event.h>

#include "record.h"

#ifdef PERF_PMU_CAP_SIMD_REGS

static u64 snapshot[32][4];
static bool wanted;

static int __init want_vector_loop(char *unused)
{
	wanted = true;
	return 1;
}
__setup("perf_regs_vector_loop", want_vector_loop);

int perf_simd_reg_validate(u16 vec_qwords, u64 vec_mask, u16 pred_qwords, u32 pred_mask)
{
	return wanted && vec_qwords <= 4 && vec_mask <= U32_MAX && !pred_mask ? 0 : -EINVAL;
}

u64 perf_simd_reg_value(struct pt_regs *regs, int idx, u16 qwords_idx, bool pred)
{
	return READ_ONCE(snapshot[idx][qwords_idx]);
}

static int __init allow_vector_loop(void)
{
	struct perf_event *event;

	if (!wanted)
		return 0;

	event = perf_regs_test_event(&(struct perf_event_attr){});
	if (!event)
		return -ENODEV;

	event->pmu->capabilities |= PERF_PMU_CAP_SIMD_REGS;
	return perf_event_release_kernel(event);
}
late_initcall(allow_vector_loop);

#endif
