/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the perf core calls the Rust register backends. */
#ifndef _LINUX_PERF_REGS_RUST_CORE_H
#define _LINUX_PERF_REGS_RUST_CORE_H

#include <linux/perf_regs_rust.h>
#include <linux/perf_regs_rust_vectors.h>

/* With an argument of 1, this event and those inherited from it take live stacks. */
#define PERF_EVENT_IOC_LIVE_STACK	_IO('$', 0x70)

#ifdef CONFIG_PERF_REGS_RUST

static inline void perf_regs_init_event(struct perf_event *event)
{
	event->nr_regs_user = hweight64(event->attr.sample_regs_user);
	event->nr_regs_intr = hweight64(event->attr.sample_regs_intr);
}

#define perf_regs_nr_user(event)	((event)->nr_regs_user)
#define perf_regs_nr_intr(event)	((event)->nr_regs_intr)

static inline long perf_regs_ioctl(struct perf_event *event, unsigned int cmd, unsigned long arg)
{
	if (cmd != PERF_EVENT_IOC_LIVE_STACK)
		return -ENOTTY;
	if (arg > 1)
		return -EINVAL;

	WRITE_ONCE(event->live_stack, arg);
	return 0;
}

/*
 * Returns the frame to take the sample from. If it has skidded, this also
 * points @data at a cleaned copy.
 */
static __always_inline struct pt_regs *
perf_regs_hide_skid(struct perf_event *event, struct perf_sample_data **data, struct pt_regs *regs)
{
	if (!perf_regs_must_hide(event, regs))
		return regs;

	perf_regs_track_stack();
	*data = perf_regs_copy_sample(*data);
	return perf_regs_clean_skid(&event->attr, *data, regs);
}

/* How much of a stack dump of @size to keep. */
static inline u16 perf_regs_ustack_size(struct perf_event *event,
					struct perf_sample_data *data, u16 size)
{
	return size ? __perf_regs_ustack_size(event, data, size) : 0;
}

static __always_inline void perf_regs_dump_user(struct perf_output_handle *handle,
						struct perf_event *event,
						struct perf_sample_data *data)
{
	perf_regs_track_stack();
	perf_regs_output(handle, &data->regs_user, &event->attr.sample_regs_user);
	perf_regs_output_block(handle, event, data, data->regs_user.abi, PERF_SAMPLE_REGS_USER);
}

static __always_inline void perf_regs_dump_intr(struct perf_output_handle *handle,
						struct perf_event *event,
						struct perf_sample_data *data)
{
	perf_regs_track_stack();
	perf_regs_output_intr(handle, data, &event->attr.sample_regs_intr);
	perf_regs_output_block(handle, event, data, data->regs_intr.abi, PERF_SAMPLE_REGS_INTR);
}

#else /* !CONFIG_PERF_REGS_RUST */

static inline void perf_regs_init_event(struct perf_event *event) { }

#define perf_regs_nr_user(event)	hweight64((event)->attr.sample_regs_user)
#define perf_regs_nr_intr(event)	hweight64((event)->attr.sample_regs_intr)

static inline long perf_regs_ioctl(struct perf_event *event, unsigned int cmd, unsigned long arg)
{
	return -ENOTTY;
}

static inline struct pt_regs *
perf_regs_hide_skid(struct perf_event *event, struct perf_sample_data **data, struct pt_regs *regs)
{
	return regs;
}

static inline u16 perf_regs_ustack_size(struct perf_event *event,
					struct perf_sample_data *data, u16 size)
{
	return size;
}

static inline void perf_regs_dump_user(struct perf_output_handle *handle, struct perf_event *event,
				       struct perf_sample_data *data) { }
static inline void perf_regs_dump_intr(struct perf_output_handle *handle, struct perf_event *event,
				       struct perf_sample_data *data) { }

#endif /* CONFIG_PERF_REGS_RUST */

#endif /* _LINUX_PERF_REGS_RUST_CORE_H */
