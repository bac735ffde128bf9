// SPDX-License-Identifier: GPL-2.0-only
/* Gathers what the Rust code needs to know to size a dump of the user stack. */
#include "helpers.h"

/* The SIMD block of REGS_INTR: four counts, then the vectors and the predicates. */
static unsigned int simd_words(struct perf_event *event)
{
#ifdef PERF_PMU_CAP_SIMD_REGS
	const struct perf_event_attr *attr = &event->attr;

	if (event_has_simd_regs(event)) {
		unsigned int vectors = hweight64(attr->sample_simd_vec_reg_intr);
		unsigned int predicates = hweight32(attr->sample_simd_pred_reg_intr);

		return 4 + vectors * attr->sample_simd_vec_reg_qwords +
		       predicates * attr->sample_simd_pred_reg_qwords;
	}
#endif
	return 0;
}

/* The perf core has counted every field of the record but these two. */
static unsigned int later_fields(struct perf_event *event, struct perf_sample_data *data)
{
	u64 later = event->attr.sample_type;
	unsigned int words = 0;

	if (PERF_REGS_HAVE_DYN_SIZE)
		later &= ~data->sample_flags;

	if (later & PERF_SAMPLE_REGS_INTR)
		words += 1 + event->nr_regs_intr + simd_words(event);
	/* The AUX data itself takes only the room that is left. */
	if (later & PERF_SAMPLE_AUX)
		words++;

	return words * sizeof(u64);
}

u16 __perf_regs_ustack_size(struct perf_event *event, struct perf_sample_data *data,
			    u16 size, u16 header_size)
{
	struct perf_regs_stacks stacks;

	size = perf_regs_stack_that_fits(size, header_size + later_fields(event, data));
	if (!perf_regs_live_stacks())
		return size;

	stacks = (struct perf_regs_stacks){
		.sp		= user_stack_pointer(data->regs_user.regs),
		.top		= current->perf_stack_top,
		.signal_start	= current->sas_ss_sp,
		.signal_size	= current->sas_ss_size,
	};
	return perf_regs_stack_in_use(size, &stacks);
}
