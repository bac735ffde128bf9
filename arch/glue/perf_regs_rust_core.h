/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where the perf core calls the Rust register backends. A file that includes
 * this needs the flags of kernel/events/perf_regs/Makefile.features.
 */
#ifndef _LINUX_PERF_REGS_RUST_CORE_H
#define _LINUX_PERF_REGS_RUST_CORE_H

#include <linux/perf_regs_rust.h>

/* With an argument of 1, this event and those inherited from it take live stacks. */
#define PERF_EVENT_IOC_LIVE_STACK	_IO('$', 0x70)

/* One event's use of a struct perf_sample_data that others may be handed next. */
struct perf_regs_sample {
	/* The frame to take the sample from. */
	struct pt_regs *regs;
	u32 flags;
	u32 dyn_size;
};

#ifdef CONFIG_PERF_REGS_RUST

static inline void perf_regs_init_event(struct perf_event *event)
{
	event->nr_regs_user = hweight64(event->attr.sample_regs_user);
	event->nr_regs_intr = hweight64(event->attr.sample_regs_intr);
}

#define perf_regs_nr_user(event)	((event)->nr_regs_user)
#define perf_regs_nr_intr(event)	((event)->nr_regs_intr)

static inline bool perf_regs_need_no_pmu(struct perf_event *event)
{
	u64 mask = event->attr.sample_regs_user | event->attr.sample_regs_intr;

	/* Trace units borrow the software context, but take no samples. */
	return event->pmu->task_ctx_nr == perf_sw_context && !has_aux(event) &&
	       perf_regs_software_serves(&mask);
}

static inline long perf_regs_ioctl(struct perf_event *event, unsigned int cmd, unsigned long arg)
{
	if (cmd != PERF_EVENT_IOC_LIVE_STACK)
		return -ENOTTY;
	if (arg > 1)
		return -EINVAL;

	WRITE_ONCE(event->live_stack, arg);
	return 0;
}

/* If the sample has skidded, this points @data at a cleaned copy. */
static __always_inline struct perf_regs_sample
perf_regs_begin_sample(struct perf_event *event, struct perf_sample_data **data,
		       struct pt_regs *regs)
{
	struct perf_regs_sample sample = { .regs = regs };

	if (perf_regs_must_hide(event, regs)) {
		*data = perf_regs_copy_sample(*data);
		sample.regs = perf_regs_clean_skid(&event->attr, *data, regs);
	}

	sample.flags = (*data)->sample_flags;
#if PERF_REGS_HAVE_DYN_SIZE
	sample.dyn_size = (*data)->dyn_size;
#endif
	return sample;
}

/* Forget the fields that were prepared for this event. */
static __always_inline void perf_regs_end_sample(struct perf_sample_data *data,
						 const struct perf_regs_sample *sample)
{
	BUILD_BUG_ON(PERF_SAMPLE_MAX > BIT_ULL(32));

	data->sample_flags = sample->flags;
#if PERF_REGS_HAVE_DYN_SIZE
	data->dyn_size = sample->dyn_size;
#endif
}

/* How much of a stack dump of @size to keep, after @header_size bytes of other fields. */
static inline u16 perf_regs_ustack_size(struct perf_event *event,
					struct perf_sample_data *data,
					u16 size, u16 header_size)
{
	return size ? __perf_regs_ustack_size(event, data, size, header_size) : 0;
}

/* A dump that the perf core has sized for a block of SIMD registers is left to the core. */
static inline bool perf_regs_can_output(const struct perf_regs *regs)
{
#ifdef PERF_PMU_CAP_SIMD_REGS
	return !(regs->abi & PERF_SAMPLE_REGS_ABI_SIMD);
#else
	return true;
#endif
}

#else /* !CONFIG_PERF_REGS_RUST */

static inline void perf_regs_init_event(struct perf_event *event) { }

#define perf_regs_nr_user(event)	hweight64((event)->attr.sample_regs_user)
#define perf_regs_nr_intr(event)	hweight64((event)->attr.sample_regs_intr)

static inline bool perf_regs_need_no_pmu(struct perf_event *event)
{
	return false;
}

static inline long perf_regs_ioctl(struct perf_event *event, unsigned int cmd, unsigned long arg)
{
	return -ENOTTY;
}

static inline struct perf_regs_sample
perf_regs_begin_sample(struct perf_event *event, struct perf_sample_data **data,
		       struct pt_regs *regs)
{
	return (struct perf_regs_sample){ .regs = regs };
}

static inline void perf_regs_end_sample(struct perf_sample_data *data,
					const struct perf_regs_sample *sample) { }

static inline u16 perf_regs_ustack_size(struct perf_event *event,
					struct perf_sample_data *data,
					u16 size, u16 header_size)
{
	return size;
}

static inline bool perf_regs_can_output(const struct perf_regs *regs)
{
	return false;
}

#endif /* CONFIG_PERF_REGS_RUST */

#endif /* _LINUX_PERF_REGS_RUST_CORE_H */
