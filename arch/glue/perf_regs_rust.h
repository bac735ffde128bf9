/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the Rust register backends offer beyond <linux/perf_regs.h>.
 *
 * Masks go by pointer because rustc and gcc disagree on how i386 passes a u64.
 */
#ifndef _LINUX_PERF_REGS_RUST_H
#define _LINUX_PERF_REGS_RUST_H

#include <linux/perf_event.h>

/*
 * Write the ABI word and the registers of a validated @mask. @handle must be
 * between two fields of a sample that has room for them.
 */
void perf_regs_output(struct perf_output_handle *handle,
		      const struct perf_regs *regs, const u64 *mask);
void perf_regs_output_intr(struct perf_output_handle *handle,
			   const struct perf_sample_data *data, const u64 *mask);

/* Whether the extended registers in @mask can be had without a PMU. */
bool perf_regs_software_serves(const u64 *mask);

/*
 * Take the kernel's state out of @data, which was sampled at @regs and has not
 * been prepared yet. Returns the frame to use in place of @regs, for reading.
 */
struct pt_regs *perf_regs_clean_skid(const struct perf_event_attr *attr,
				     struct perf_sample_data *data,
				     struct pt_regs *regs);

static inline bool perf_regs_skidded(struct perf_event *event,
				     struct pt_regs *regs)
{
	return IS_ENABLED(CONFIG_PERF_REGS_RUST) &&
	       unlikely(!user_mode(regs) && event->attr.exclude_kernel);
}

/* perf_event_output() for a driver's records that bypass the overflow path. */
static inline int perf_regs_event_output(struct perf_event *event,
					 struct perf_sample_data *data,
					 struct pt_regs *regs)
{
	if (perf_regs_skidded(event, regs))
		regs = perf_regs_clean_skid(&event->attr, data, regs);

	return perf_event_output(event, data, regs);
}

static inline bool perf_regs_need_no_pmu(struct perf_event *event)
{
	u64 mask = event->attr.sample_regs_user | event->attr.sample_regs_intr;

	/* Trace units borrow the software context, but take no samples. */
	return IS_ENABLED(CONFIG_PERF_REGS_RUST) &&
	       event->pmu->task_ctx_nr == perf_sw_context && !has_aux(event) &&
	       perf_regs_software_serves(&mask);
}

#endif /* _LINUX_PERF_REGS_RUST_H */
