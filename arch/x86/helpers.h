/* SPDX-License-Identifier: GPL-2.0-only */
/* x86's own helpers. bindgen reads this file. */
#ifndef _PERF_REGS_X86_HELPERS_H
#define _PERF_REGS_X86_HELPERS_H

#include "../../helpers.h"
#include <linux/perf_regs_rust_x86.h>
#include "lbr.h"

bool perf_regs_helper_in_nmi(void);
bool perf_regs_helper_in_entry_text(unsigned long ip);
bool perf_regs_helper_on_task_stack(unsigned long sp);
bool perf_regs_helper_on_irq_stack(unsigned long sp);
const struct perf_event_attr *perf_regs_helper_attr(struct perf_event *event);
struct perf_callchain_entry *perf_regs_helper_callchain(struct perf_event *event,
							struct pt_regs *regs);

/* Only on x86_64. */
struct pt_regs *perf_regs_helper_nmi_frame(void);
u16 perf_regs_helper_paravirt_user_cs(void);

#endif /* _PERF_REGS_X86_HELPERS_H */
