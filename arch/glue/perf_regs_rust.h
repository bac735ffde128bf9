/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the Rust register backends offer beyond <linux/perf_regs.h>.
 *
 * Masks go by pointer because rustc and gcc disagree on how i386 passes a u64.
 */
#ifndef _LINUX_PERF_REGS_RUST_H
#define _LINUX_PERF_REGS_RUST_H

#include <linux/perf_event.h>

#if defined(CONFIG_PERF_REGS_RUST) && \
	(defined(CONFIG_KSTACK_ERASE) || defined(CONFIG_GCC_PLUGIN_STACKLEAK))
#include <linux/sched/task_stack.h>
#define PERF_REGS_ERASES_STACK
#endif

#if defined(CONFIG_PERF_REGS_RUST) && defined(CONFIG_PPC)
#include <linux/perf_regs_rust_powerpc.h>
#endif

/* Whether a sample at @regs takes its IP from the PMU, and not from the frame. */
#ifndef perf_regs_has_record
static inline bool perf_regs_has_record(struct pt_regs *regs) { return false; }
#endif

/*
 * Write the ABI word and the registers of a validated @mask. @handle must be
 * between two fields of a sample that has room for them.
 */
void perf_regs_output(struct perf_output_handle *handle,
		      const struct perf_regs *regs, const u64 *mask);
void perf_regs_output_intr(struct perf_output_handle *handle,
			   const struct perf_sample_data *data, const u64 *mask);

/* Whether the vector registers that @attr asks for go with the rest of it. */
bool perf_regs_vectors_fit(const struct perf_event_attr *attr);

/* Whether @data, which is being prepared at @regs, will have vector registers. */
bool perf_regs_prepare_vectors(struct perf_sample_data *data, struct pt_regs *regs);

/*
 * Write the block of the dump whose PERF_SAMPLE_ bit is @dump. It must have
 * been sized as the function above has said, and interrupts must be off.
 */
void perf_regs_output_vectors(struct perf_output_handle *handle,
			      const struct perf_event_attr *attr,
			      const struct perf_sample_data *data, u64 dump);

/*
 * Take the kernel's state out of @data, which was sampled at @regs and has not
 * been prepared yet. Returns the frame to use in place of @regs. The result,
 * like the copy, lasts while interrupts stay off and until the next such call.
 */
struct pt_regs *perf_regs_clean_skid(const struct perf_event_attr *attr,
				     struct perf_sample_data *data,
				     struct pt_regs *regs);
struct perf_sample_data *perf_regs_copy_sample(const struct perf_sample_data *data);

u16 __perf_regs_ustack_size(struct perf_event *event, struct perf_sample_data *data, u16 size);

/*
 * The kernel erases as much of its stack as its own functions say that they have
 * used, and those in Rust say nothing. So their callers do, with this bound.
 */
#define PERF_REGS_MOST_STACK	1024

static __always_inline void perf_regs_track_stack(void)
{
#ifdef PERF_REGS_ERASES_STACK
	unsigned long sp = current_stack_pointer, end = (unsigned long)(end_of_stack(current) + 1);

	if (sp >= end && sp - PERF_REGS_MOST_STACK < current->lowest_stack)
		current->lowest_stack = max(sp - PERF_REGS_MOST_STACK, end);
#endif
}

/*
 * Whether a sample may hold anything of the kernel's that @event must not see.
 * The kernel's own counters have TASK_TOMBSTONE for an owner, and may see everything.
 */
static inline bool perf_regs_must_hide(struct perf_event *event, struct pt_regs *regs)
{
	return IS_ENABLED(CONFIG_PERF_REGS_RUST) &&
	       unlikely((!user_mode(regs) || perf_regs_has_record(regs)) &&
			event->attr.exclude_kernel) &&
	       READ_ONCE(event->owner) != (void *)-1L;
}

#endif /* _LINUX_PERF_REGS_RUST_H */
