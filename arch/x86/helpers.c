// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/task_stack.h>

#include <asm/sections.h>
#include <asm/stacktrace.h>

#include "helpers.h"

u64 perf_regs_helper_vdso(void)
{
	return (unsigned long)current->mm->context.vdso;
}

bool perf_regs_helper_in_nmi(void)
{
	return in_nmi();
}

bool perf_regs_helper_in_entry_text(unsigned long ip)
{
	return ip >= (unsigned long)__entry_text_start && ip < (unsigned long)__entry_text_end;
}

bool perf_regs_helper_on_task_stack(unsigned long sp)
{
	return sp - (unsigned long)task_stack_page(current) < THREAD_SIZE;
}

bool perf_regs_helper_on_irq_stack(unsigned long sp)
{
	struct stack_info info;

	return sp && !get_stack_info((unsigned long *)sp, current, &info, NULL) &&
	       (info.type == STACK_TYPE_IRQ || info.type == STACK_TYPE_SOFTIRQ);
}

const struct perf_event_attr *perf_regs_helper_attr(struct perf_event *event)
{
	return &event->attr;
}

struct perf_callchain_entry *perf_regs_helper_callchain(struct perf_event *event,
							struct pt_regs *regs)
{
	return perf_callchain(event, regs);
}

#ifdef CONFIG_X86_64
static DEFINE_PER_CPU(struct pt_regs, nmi_frame);

struct pt_regs *perf_regs_helper_nmi_frame(void)
{
	return this_cpu_ptr(&nmi_frame);
}

#ifdef CONFIG_PARAVIRT_XXL
u16 perf_regs_helper_paravirt_user_cs(void)
{
	return pv_info.extra_user_64bit_cs;
}
#endif
#endif /* CONFIG_X86_64 */
