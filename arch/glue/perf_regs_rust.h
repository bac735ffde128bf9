/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the Rust register backends offer beyond <linux/perf_regs.h>.
 *
 * Masks go by pointer because rustc and gcc disagree on how i386 passes a u64.
 */
#ifndef _LINUX_PERF_REGS_RUST_H
#define _LINUX_PERF_REGS_RUST_H

#include <linux/perf_event.h>
#include <linux/ptrace.h>
#include <linux/sched/task.h>
#include <linux/version.h>

/*
 * Write the ABI word and the registers of a validated @mask. @handle must be
 * between two fields of a sample that has room for them.
 */
void perf_regs_output(struct perf_output_handle *handle,
		      const struct perf_regs *regs, const u64 *mask);
void perf_regs_output_intr(struct perf_output_handle *handle,
			   const struct perf_sample_data *data, const u64 *mask);

/* A dump that the perf core has sized for a block of SIMD registers is left to the core. */
static inline bool perf_regs_can_output(const struct perf_regs *regs)
{
#ifdef PERF_PMU_CAP_SIMD_REGS
	if (regs->abi & PERF_SAMPLE_REGS_ABI_SIMD)
		return false;
#endif
	return IS_ENABLED(CONFIG_PERF_REGS_RUST);
}

/* Whether the extended registers in @mask can be had without a PMU. */
bool perf_regs_software_serves(const u64 *mask);

/*
 * Take the kernel's state out of @data, which was sampled at @regs and has not
 * been prepared yet. Returns the frame to use in place of @regs. The result,
 * like the copy, lasts while interrupts stay off and until the next such call.
 */
struct pt_regs *perf_regs_clean_skid(const struct perf_event_attr *attr,
				     struct perf_sample_data *data,
				     struct pt_regs *regs);
struct perf_sample_data *perf_regs_copy_sample(const struct perf_sample_data *data);

u16 __perf_regs_ustack_size(struct perf_event *event, struct perf_sample_data *data,
			    u16 size, u16 header_size);

/* The kernel's own counters have TASK_TOMBSTONE for an owner, and may see everything. */
static inline bool perf_regs_must_hide(struct perf_event *event, struct pt_regs *regs)
{
	return IS_ENABLED(CONFIG_PERF_REGS_RUST) &&
	       unlikely(!user_mode(regs) && event->attr.exclude_kernel) &&
	       READ_ONCE(event->owner) != (void *)-1L;
}

/* One event's use of a struct perf_sample_data that others may be handed next. */
struct perf_regs_sample {
	/* The frame to take the sample from. */
	struct pt_regs *regs;
	u32 flags;
	u32 dyn_size;
};

/* Since 6.3, whoever fills in a field of a sample accounts for its size. */
#define PERF_REGS_HAVE_DYN_SIZE	(LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0))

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

	if (!IS_ENABLED(CONFIG_PERF_REGS_RUST))
		return;

	data->sample_flags = sample->flags;
#if PERF_REGS_HAVE_DYN_SIZE
	data->dyn_size = sample->dyn_size;
#endif
}

static inline void perf_regs_init_event(struct perf_event *event)
{
	event->nr_regs_user = hweight64(event->attr.sample_regs_user);
	event->nr_regs_intr = hweight64(event->attr.sample_regs_intr);
}

static inline unsigned int perf_regs_nr_user(struct perf_event *event)
{
	return IS_ENABLED(CONFIG_PERF_REGS_RUST) ? event->nr_regs_user :
						   hweight64(event->attr.sample_regs_user);
}

static inline unsigned int perf_regs_nr_intr(struct perf_event *event)
{
	return IS_ENABLED(CONFIG_PERF_REGS_RUST) ? event->nr_regs_intr :
						   hweight64(event->attr.sample_regs_intr);
}

/* How much of a stack dump of @size to keep, after @header_size bytes of other fields. */
static inline u16 perf_regs_ustack_size(struct perf_event *event,
					struct perf_sample_data *data,
					u16 size, u16 header_size)
{
	if (!IS_ENABLED(CONFIG_PERF_REGS_RUST) || !size)
		return size;

	return __perf_regs_ustack_size(event, data, size, header_size);
}

/* When the new program's first frame is in place. */
static inline void perf_regs_exec_stack(void)
{
#ifdef CONFIG_PERF_REGS_RUST
	WRITE_ONCE(current->perf_stack_top, user_stack_pointer(current_pt_regs()));
#endif
}

/*
 * Without a stack of its own, @child has its parent's, top and all. On several
 * architectures glibc's vfork() says so by passing its own stack pointer.
 */
static inline void perf_regs_clone_stack(struct task_struct *child,
					 const struct kernel_clone_args *args)
{
#ifdef CONFIG_PERF_REGS_RUST
	if (args->stack && args->stack != user_stack_pointer(current_pt_regs()))
		child->perf_stack_top = args->stack;
#endif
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
