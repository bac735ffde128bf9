/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the perf core asks the Rust register backends for vector registers. */
#ifndef _LINUX_PERF_REGS_RUST_VECTORS_H
#define _LINUX_PERF_REGS_RUST_VECTORS_H

#include <linux/perf_regs_rust.h>

#ifdef CONFIG_PERF_REGS_RUST_VECTORS

/* An event that wants vector registers may do without general ones. */
static inline int perf_regs_validate_mask(const struct perf_event_attr *attr, u64 mask)
{
	return !mask && attr->sample_simd_regs_enabled ? 0 : perf_reg_validate(mask);
}

static inline bool perf_regs_refuses_vectors(const struct perf_event_attr *attr)
{
	return attr->sample_simd_regs_enabled && !perf_regs_vectors_fit(attr);
}

/* They are task state, so every PMU that samples on the task's own CPU can have them. */
static inline bool perf_regs_serves_vectors(struct perf_event *event)
{
	return event->pmu->task_ctx_nr != perf_invalid_context && !has_aux(event);
}

/* The size of a block, which is @whole unless it has only its four counts. */
static inline u64 perf_regs_vectors_size(struct perf_sample_data *data, struct pt_regs *regs,
					 u64 whole)
{
	return perf_regs_prepare_vectors(data, regs) ? whole : 4 * sizeof(u64);
}

/* Follow a dump with its block, if it has one. @dump is its PERF_SAMPLE_ bit. */
static inline void perf_regs_output_block(struct perf_output_handle *handle,
					  struct perf_event *event,
					  struct perf_sample_data *data, u64 abi, u64 dump)
{
	unsigned long flags;

	if (likely(!(abi & PERF_SAMPLE_REGS_ABI_SIMD)))
		return;

	/* A softirq may take the unit over. */
	local_irq_save(flags);
	perf_regs_output_vectors(handle, &event->attr, data, dump);
	local_irq_restore(flags);
}

#else /* !CONFIG_PERF_REGS_RUST_VECTORS */

static inline int perf_regs_validate_mask(const struct perf_event_attr *attr, u64 mask)
{
	return perf_reg_validate(mask);
}

static inline bool perf_regs_refuses_vectors(const struct perf_event_attr *attr) { return false; }
static inline bool perf_regs_serves_vectors(struct perf_event *event) { return false; }

static inline u64 perf_regs_vectors_size(struct perf_sample_data *data, struct pt_regs *regs,
					 u64 whole)
{
	return whole;
}

static inline void perf_regs_output_block(struct perf_output_handle *handle,
					  struct perf_event *event,
					  struct perf_sample_data *data, u64 abi, u64 dump) { }

#endif /* CONFIG_PERF_REGS_RUST_VECTORS */

#endif /* _LINUX_PERF_REGS_RUST_VECTORS_H */
