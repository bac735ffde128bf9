// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched/task_stack.h>

#include <asm/proto.h>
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

static bool between(unsigned long ip, const void *start, const void *end)
{
	return ip >= (unsigned long)start && ip < (unsigned long)end;
}

enum perf_regs_code perf_regs_helper_code_at(unsigned long ip)
{
	if (!between(ip, __entry_text_start, __entry_text_end))
		return PERF_REGS_CODE_OTHER;

#ifdef CONFIG_X86_64
	if (between(ip, entry_SYSCALL_64, entry_SYSCALL_64_safe_stack))
		return PERF_REGS_CODE_SYSCALL_GAP;
	if (between(ip, entry_SYSCALL_64_safe_stack, entry_SYSRETQ_unsafe_stack))
		return PERF_REGS_CODE_SYSCALL;
	if (between(ip, entry_SYSRETQ_unsafe_stack, entry_SYSRETQ_end) ||
	    between(ip, swapgs_restore_regs_and_return_to_usermode,
		    restore_regs_and_return_to_kernel))
		return PERF_REGS_CODE_RETURN;
#endif
#ifdef CONFIG_IA32_EMULATION
	if (between(ip, entry_SYSCALL_compat, entry_SYSCALL_compat_safe_stack))
		return PERF_REGS_CODE_SYSCALL_GAP;
	if (between(ip, entry_SYSRETL_compat_unsafe_stack, entry_SYSRETL_compat_end))
		return PERF_REGS_CODE_RETURN;
#endif
	return PERF_REGS_CODE_ENTRY;
}

enum perf_regs_stack perf_regs_helper_stack_at(unsigned long sp)
{
	struct stack_info info;

	if (sp - (unsigned long)task_stack_page(current) < THREAD_SIZE)
		return PERF_REGS_STACK_TASK;
	if (!sp || get_stack_info((unsigned long *)sp, current, &info, NULL))
		return PERF_REGS_STACK_OTHER;

	switch (info.type) {
	case STACK_TYPE_IRQ:
	case STACK_TYPE_SOFTIRQ:
		return PERF_REGS_STACK_INTERRUPT;
	case STACK_TYPE_ENTRY:
		return PERF_REGS_STACK_TRAMPOLINE;
	default:
		return PERF_REGS_STACK_OTHER;
	}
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
