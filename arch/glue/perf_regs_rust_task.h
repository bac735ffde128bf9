/* SPDX-License-Identifier: GPL-2.0-only */
/* Where exec, clone and signals tell the Rust register backends of a task's user stacks. */
#ifndef _LINUX_PERF_REGS_RUST_TASK_H
#define _LINUX_PERF_REGS_RUST_TASK_H

#ifdef CONFIG_PERF_REGS_RUST

#include <linux/ptrace.h>
#include <linux/sched/task.h>
#include <linux/sched/task_stack.h>
#include <linux/signal_types.h>

void __perf_regs_clone_stack(struct task_struct *child, unsigned long sp);
void __perf_regs_enter_handler(void);

static inline void perf_regs_start_stack(struct task_struct *task, unsigned long top)
{
	WRITE_ONCE(task->perf_stack_top, top);
	WRITE_ONCE(task->perf_interrupted_sp, 0);
}

/* When the new program's first frame is in place. */
static inline void perf_regs_exec_stack(void)
{
	perf_regs_start_stack(current, user_stack_pointer(current_pt_regs()));
}

/* @child is a copy of the current task, and so far has its stacks. */
static inline void perf_regs_clone_stack(struct task_struct *child,
					 const struct kernel_clone_args *args)
{
	if (args->stack)
		__perf_regs_clone_stack(child, args->stack);
}

/* While the user frame is still the one that the signal interrupted. */
static inline void perf_regs_enter_handler(const struct k_sigaction *ka)
{
	if (ka->sa.sa_flags & SA_ONSTACK)
		__perf_regs_enter_handler();
}

#else /* !CONFIG_PERF_REGS_RUST */

/* No header is included: one that completes a struct would change the CRCs of exports. */
struct k_sigaction;
struct kernel_clone_args;
struct task_struct;

static inline void perf_regs_exec_stack(void) { }
static inline void perf_regs_clone_stack(struct task_struct *child,
					 const struct kernel_clone_args *args) { }
static inline void perf_regs_enter_handler(const struct k_sigaction *ka) { }

#endif /* CONFIG_PERF_REGS_RUST */

#endif /* _LINUX_PERF_REGS_RUST_TASK_H */
