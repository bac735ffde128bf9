/* SPDX-License-Identifier: GPL-2.0-only */
/* x86's own helpers. bindgen reads this file. */
#ifndef _PERF_REGS_X86_HELPERS_H
#define _PERF_REGS_X86_HELPERS_H

#include "../../helpers.h"
#include <linux/perf_regs_rust_x86.h>
#include "lbr.h"

/* nmi.rs says what each of these is. */
enum perf_regs_code {
	PERF_REGS_CODE_OTHER,
	PERF_REGS_CODE_ENTRY,
	PERF_REGS_CODE_SYSCALL_GAP,
	PERF_REGS_CODE_SYSCALL,
	PERF_REGS_CODE_RETURN,
};

enum perf_regs_stack {
	PERF_REGS_STACK_OTHER,
	PERF_REGS_STACK_TASK,
	PERF_REGS_STACK_INTERRUPT,
	PERF_REGS_STACK_TRAMPOLINE,
};

bool perf_regs_helper_in_nmi(void);
enum perf_regs_code perf_regs_helper_code_at(unsigned long ip);
enum perf_regs_stack perf_regs_helper_stack_at(unsigned long sp);
const struct perf_event_attr *perf_regs_helper_attr(struct perf_event *event);
struct perf_callchain_entry *perf_regs_helper_callchain(struct perf_event *event,
							struct pt_regs *regs);

/* Only on x86_64. The first two are labels in entry_64.S that no header declares. */
void swapgs_restore_regs_and_return_to_usermode(void);
void restore_regs_and_return_to_kernel(void);
struct pt_regs *perf_regs_helper_nmi_frame(void);
u16 perf_regs_helper_paravirt_user_cs(void);

/* In vectors.c. */
bool perf_regs_helper_has_avx(void);
bool perf_regs_helper_fpu_is_loaded(void);
const void *perf_regs_helper_saved_vectors(bool high_halves);
void perf_regs_helper_store_xmm(void *to);
void perf_regs_helper_store_ymm(void *to);

#endif /* _PERF_REGS_X86_HELPERS_H */
