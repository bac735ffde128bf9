/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _PERF_REGS_TEST_RECORD_H
#define _PERF_REGS_TEST_RECORD_H

#include <linux/perf_event.h>

/*
 * Point @handle at the last @bytes of a ring, which are at @tail. The ring
 * wraps to @first_page. There is one such ring, for one user at a time.
 */
void perf_regs_test_open_ring(struct perf_output_handle *handle, void *tail,
			      unsigned int bytes, void *first_page);

/* Where the next byte would go. */
void *perf_regs_test_ring_position(const struct perf_output_handle *handle);

/* An event of the current task that never counts, or NULL. */
struct perf_event *perf_regs_test_event(const struct perf_event_attr *attr);

/* Fill in a field beforehand, as a driver of this kernel does. */
void perf_regs_test_save_callchain(struct perf_sample_data *data, struct perf_event *event,
				   struct pt_regs *regs);
void perf_regs_test_save_branches(struct perf_sample_data *data, struct perf_event *event,
				  struct perf_branch_stack *branches);

/* Have the perf core prepare a sample at @regs, and write it to @handle. */
void perf_regs_test_record(struct perf_output_handle *handle, struct perf_event *event,
			   struct perf_sample_data *data, struct pt_regs *regs);

#endif /* _PERF_REGS_TEST_RECORD_H */
