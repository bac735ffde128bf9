/* SPDX-License-Identifier: GPL-2.0-only */
/* KUnit's macros, and what else the cases cannot do from Rust. bindgen reads this file. */
#ifndef _PERF_REGS_KUNIT_HELPERS_H
#define _PERF_REGS_KUNIT_HELPERS_H

#include <kunit/test.h>

#include "../../perf_regs_test/record.h"

/* Numbers go by pointer because rustc and gcc disagree on how i386 passes a u64. */
struct mismatch {
	const char *file;
	const char *what;
	int file_length;
	int what_length;
	int line;
	int number;
	u64 expected;
	u64 actual;
};

void perf_regs_test_fail(struct kunit *test, const struct mismatch *mismatch);
void perf_regs_test_expect_warning(struct kunit *test);

int perf_regs_test_validate(const u64 *mask);

/* perf_get_regs_user(), believing that it is in an NMI. @copy gets the frame. */
void perf_regs_test_user_regs_in_nmi(struct perf_regs *out, struct pt_regs *regs,
				     struct pt_regs *copy);

/* Places in x86_64's entry code. */
struct entry_labels {
	u64 gap;
	u64 pushing;
	u64 sysret;
	u64 stub;
};

void perf_regs_test_entry_labels(struct entry_labels *labels);

/*
 * Fill in a sample as the PEBS driver does: the call chain at @interrupted,
 * and the others as given.
 */
void perf_regs_test_pebs_sample(struct perf_sample_data *data, struct perf_event *event,
				struct pt_regs *interrupted, const u64 *addr,
				struct perf_branch_stack *branches);

/*
 * Fill in both dumps as the IBS driver of Linux 7.3 does for an interrupt in the
 * kernel: REGS_USER from @user, and REGS_INTR without registers.
 */
void perf_regs_test_ibs_dumps(struct perf_sample_data *data, struct perf_event *event,
			      struct pt_regs *user);

/* Write to the sample's call chain and branch stack and to @regs, as BPF's helpers may. */
void perf_regs_test_write_back(struct perf_sample_data *data, struct pt_regs *regs);

void perf_regs_test_irq_disable(void);
void perf_regs_test_irq_enable(void);

/* The current frame: in the kernel, and fit to unwind from. */
void perf_regs_test_kernel_frame(struct pt_regs *regs);

#endif /* _PERF_REGS_KUNIT_HELPERS_H */
