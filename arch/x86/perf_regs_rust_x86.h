/* SPDX-License-Identifier: GPL-2.0-only */
/* Skid cleaning for x86's PEBS and IBS drivers. */
#ifndef _LINUX_PERF_REGS_RUST_X86_H
#define _LINUX_PERF_REGS_RUST_X86_H

#include <linux/perf_regs_rust.h>

/*
 * For a driver that has built @data and @regs, both for @event alone, from
 * a hardware record and from the frame of its interrupt, @iregs.
 */
void perf_regs_clean_record(struct perf_event *event, struct perf_sample_data *data,
			    struct pt_regs *regs, struct pt_regs *iregs);

/* perf_event_overflow() for a sample with two frames. */
static inline int perf_regs_record_overflow(struct perf_event *event,
					    struct perf_sample_data *data,
					    struct pt_regs *regs, struct pt_regs *iregs)
{
	if (perf_regs_must_hide(event, regs) || perf_regs_must_hide(event, iregs))
		perf_regs_clean_record(event, data, regs, iregs);

	return perf_event_overflow(event, data, regs);
}

/* The same for perf_event_output(), which bypasses the overflow path. */
static inline int perf_regs_record_output(struct perf_event *event,
					  struct perf_sample_data *data,
					  struct pt_regs *regs, struct pt_regs *iregs)
{
	if (perf_regs_must_hide(event, regs) || perf_regs_must_hide(event, iregs))
		perf_regs_clean_record(event, data, regs, iregs);
	if (perf_regs_must_hide(event, regs))
		regs = perf_regs_clean_skid(&event->attr, data, regs);

	return perf_event_output(event, data, regs);
}

#endif /* _LINUX_PERF_REGS_RUST_X86_H */
