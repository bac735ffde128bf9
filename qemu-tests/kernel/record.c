// SPDX-License-Identifier: GPL-2.0-only
/* Runs the perf core's own output path on crafted samples, into any memory. */
#include <linux/perf_event.h>
#include <linux/perf_regs_rust_core.h>

#include "../internal.h"
#include "record.h"

#define ONE_WORD \
	(PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE)

static union {
	struct perf_buffer rb;
	char with_two_pages[sizeof(struct perf_buffer) + 2 * sizeof(void *)];
} ring;

void perf_regs_test_open_ring(struct perf_output_handle *handle, void *tail,
			      unsigned int bytes, void *first_page)
{
	struct perf_buffer *rb = &ring.rb;

	rb->nr_pages = 2;
	rb->data_pages[0] = first_page;
	*handle = (struct perf_output_handle){ .rb = rb, .page = 1, .size = bytes };
	handle->addr = tail;
}

void *perf_regs_test_ring_position(const struct perf_output_handle *handle)
{
	return handle->addr;
}

struct perf_event *perf_regs_test_event(const struct perf_event_attr *attr)
{
	struct perf_event_attr dummy = *attr;
	struct perf_event *event;

	dummy.type = PERF_TYPE_SOFTWARE;
	dummy.config = PERF_COUNT_SW_DUMMY;
	dummy.size = sizeof(dummy);
	dummy.sample_max_stack = 8;

	/* A software event may be refused these, and they take no set-up. */
	dummy.sample_type &= ~PERF_SAMPLE_BRANCH_STACK;
	dummy.sample_regs_user = 0;
	dummy.sample_regs_intr = 0;

	event = perf_event_create_kernel_counter(&dummy, -1, current, NULL, NULL);
	if (IS_ERR(event))
		return NULL;

	/* Only the system call sizes the fields of one word. */
	event->header_size = sizeof(u64) * hweight64(attr->sample_type & ONE_WORD);
	event->attr.sample_type = attr->sample_type;
	event->attr.sample_regs_user = attr->sample_regs_user;
	event->attr.sample_regs_intr = attr->sample_regs_intr;
	perf_regs_init_event(event);
	return event;
}

void perf_regs_test_save_callchain(struct perf_sample_data *data, struct perf_event *event,
				   struct pt_regs *regs)
{
#if PERF_REGS_HAVE_DYN_SIZE
	perf_sample_save_callchain(data, event, regs);
#else
	data->callchain = perf_callchain(event, regs);
	data->sample_flags |= PERF_SAMPLE_CALLCHAIN;
#endif
}

void perf_regs_test_save_branches(struct perf_sample_data *data, struct perf_event *event,
				  struct perf_branch_stack *branches)
{
#if PERF_REGS_HAVE_BRANCH_COUNTERS
	perf_sample_save_brstack(data, event, branches, NULL);
#elif PERF_REGS_HAVE_DYN_SIZE
	perf_sample_save_brstack(data, event, branches);
#else
	data->br_stack = branches;
	data->sample_flags |= PERF_SAMPLE_BRANCH_STACK;
#endif
}

void perf_regs_test_record(struct perf_output_handle *handle, struct perf_event *event,
			   struct perf_sample_data *data, struct pt_regs *regs)
{
	struct perf_event_header header;

	preempt_disable();
	rcu_read_lock();
#if PERF_REGS_HAVE_DYN_SIZE
	perf_prepare_sample(data, event, regs);
	perf_prepare_header(&header, data, event, regs);
#else
	perf_prepare_sample(&header, data, event, regs);
#endif
	perf_output_sample(handle, &header, data, event);
	rcu_read_unlock();
	preempt_enable();
}
