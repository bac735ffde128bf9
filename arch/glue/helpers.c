// SPDX-License-Identifier: GPL-2.0-only
/*
 * Wrappers only: every decision is in Rust. What differs between kernel
 * versions is absorbed here.
 */
#include <linux/bug.h>
#include <linux/compat.h>
#include <linux/sched/task_stack.h>
#include <linux/version.h>

#include "helpers.h"

/* Since 6.3, whoever fills in a field of a sample accounts for its size. */
#define HAVE_DYN_SIZE		(LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0))
#define HAVE_BRANCH_COUNTERS	(LINUX_VERSION_CODE >= KERNEL_VERSION(6, 8, 0))

#ifndef PF_USER_WORKER
#define PF_USER_WORKER		PF_IO_WORKER
#endif

struct task_struct *perf_regs_helper_current(void)
{
	return current;
}

struct pt_regs *perf_regs_helper_task_pt_regs(struct task_struct *task)
{
	return task_pt_regs(task);
}

bool perf_regs_helper_user_mode(struct pt_regs *regs)
{
	return user_mode(regs);
}

void perf_regs_helper_warn_bad_index(void)
{
	WARN_ONCE(1, "perf_reg_value: no such register\n");
}

bool perf_regs_helper_has_user_memory(void)
{
	return current->mm && !(current->flags & (PF_KTHREAD | PF_USER_WORKER));
}

bool perf_regs_helper_in_guest(void)
{
	return perf_guest_state();
}

u64 perf_regs_helper_vdso(void)
{
	return (unsigned long)current->mm->context.vdso;
}

u64 perf_regs_helper_task_size_max(void)
{
	return TASK_SIZE_MAX;
}

void perf_regs_helper_resize_sample(struct perf_sample_data *data, int bytes)
{
#if HAVE_DYN_SIZE
	data->dyn_size += bytes;
#endif
}

void perf_regs_helper_drop_branches(struct perf_sample_data *data)
{
	static struct perf_branch_stack empty = { .hw_idx = -1ULL };
	int each = sizeof(struct perf_branch_entry);

#if HAVE_BRANCH_COUNTERS
	if (data->br_stack_cntr)
		each += sizeof(u64);
#endif
	perf_regs_helper_resize_sample(data, -each * (int)data->br_stack->nr);
	data->br_stack = &empty;
}

#ifdef CONFIG_X86_64
static DEFINE_PER_CPU(struct pt_regs, nmi_frame);

bool perf_regs_helper_in_nmi(void)
{
	return in_nmi();
}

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

#ifdef CONFIG_ARM64
bool perf_regs_helper_is_compat_task(struct task_struct *task)
{
	return is_compat_thread(task_thread_info(task));
}

bool perf_regs_helper_system_supports_sve(void)
{
	return system_supports_sve();
}

unsigned int perf_regs_helper_current_sve_vl(void)
{
	return task_get_sve_vl(current);
}
#endif /* CONFIG_ARM64 */

#ifdef CONFIG_MIPS
bool perf_regs_helper_has_32bit_regs(struct task_struct *task)
{
	return test_tsk_thread_flag(task, TIF_32BIT_REGS);
}
#endif /* CONFIG_MIPS */
