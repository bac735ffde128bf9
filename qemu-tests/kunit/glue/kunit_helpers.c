// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hardirq.h>

#ifdef CONFIG_X86_64
#include <asm/idtentry.h>
#include <asm/proto.h>
#endif

#include "kunit_helpers.h"

void perf_regs_test_fail(struct kunit *test, const struct mismatch *m)
{
	KUNIT_FAIL(test, "%.*s:%d: %.*s (%d): expected %#llx, got %#llx",
		   m->file_length, m->file, m->line, m->what_length, m->what,
		   m->number, m->expected, m->actual);
}

void perf_regs_test_expect_warning(struct kunit *test)
{
	kunit_info(test, "expects a warning\n");
}

int perf_regs_test_validate(const u64 *mask)
{
	return perf_reg_validate(*mask);
}

void perf_regs_test_user_regs_in_nmi(struct perf_regs *out, struct pt_regs *regs,
				     struct pt_regs *copy)
{
	local_irq_disable();
	__preempt_count_add(NMI_OFFSET);
	perf_get_regs_user(out, regs);
	if (out->regs)
		*copy = *out->regs;
	__preempt_count_sub(NMI_OFFSET);
	local_irq_enable();
}

#ifdef CONFIG_X86_64
void perf_regs_test_entry_labels(struct entry_labels *labels)
{
	labels->gap = (unsigned long)entry_SYSCALL_64;
	labels->pushing = (unsigned long)entry_SYSCALL_64_safe_stack;
	labels->sysret = (unsigned long)entry_SYSRETQ_unsafe_stack;
	labels->stub = (unsigned long)asm_sysvec_apic_timer_interrupt;
}
#endif

void perf_regs_test_pebs_sample(struct perf_sample_data *data, struct perf_event *event,
				struct pt_regs *interrupted, const u64 *addr,
				struct perf_branch_stack *branches)
{
	perf_sample_data_init(data, *addr, 1);

	preempt_disable();
	rcu_read_lock();
	perf_regs_test_save_callchain(data, event, interrupted);
	perf_regs_test_save_branches(data, event, branches);
	rcu_read_unlock();
	preempt_enable();
}

void perf_regs_test_ibs_dumps(struct perf_sample_data *data, struct perf_event *event,
			      struct pt_regs *user)
{
	data->regs_user = (struct perf_regs){ PERF_SAMPLE_REGS_ABI_32, user };
	data->regs_intr = (struct perf_regs){ PERF_SAMPLE_REGS_ABI_NONE, NULL };
	data->sample_flags |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR;
#if PERF_REGS_HAVE_DYN_SIZE
	data->dyn_size += (2 + hweight64(event->attr.sample_regs_user)) * sizeof(u64);
#endif
}

void perf_regs_test_write_back(struct perf_sample_data *data, struct pt_regs *regs)
{
	unsigned long *first = (unsigned long *)regs;

	WRITE_ONCE(data->callchain->nr, data->callchain->nr);
	WRITE_ONCE(data->br_stack->nr, data->br_stack->nr);
	WRITE_ONCE(*first, *first);
}

void perf_regs_test_irq_disable(void)
{
	local_irq_disable();
}

void perf_regs_test_irq_enable(void)
{
	local_irq_enable();
}

void perf_regs_test_kernel_frame(struct pt_regs *regs)
{
	memset(regs, 0, sizeof(*regs));
	perf_fetch_caller_regs(regs);
#ifdef CONFIG_MIPS
	/* There it fetches nothing. */
	regs->cp0_epc = _THIS_IP_;
	regs->regs[29] = current_stack_pointer;
#endif
}
