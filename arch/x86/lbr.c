// SPDX-License-Identifier: GPL-2.0-only
/*
 * The Intel driver's private state, its locks and its MSRs, for the Rust code
 * that switches last-branch records. Every decision is there.
 */
#include <linux/perf_event.h>
#include <linux/slab.h>

#include "../../../../../arch/x86/events/perf_event.h"
#include "../../params.h"
#include "lbr.h"

#ifndef rdmsrq
#define rdmsrq		rdmsrl
#define wrmsrq		wrmsrl
#define wrmsrq_safe	wrmsrl_safe
#endif

static struct perf_regs_choice lbr __ro_after_init = { .words = { "callstack", "all" } };
module_param_cb(lbr, &perf_regs_choice_ops, &lbr, 0444);
MODULE_PARM_DESC(lbr, "Which branch stacks survive a context switch: callstack (default) or all");

bool perf_regs_helper_lbr_all(void)
{
	return lbr.second;
}

static struct perf_regs_lbr_hw lbr_hw __ro_after_init;
static DEFINE_PER_CPU(struct perf_regs_lbr_cpu, lbr_cpu);

/*
 * A task's data starts with what the driver still uses: its counts, and the
 * XSAVES area if there is one. Rust's part follows. CPUs with no call-stack
 * mode get a cache too, for perf_regs.lbr=all.
 *
 * This runs as an early_initcall, when no cache can be destroyed yet. So the
 * driver's own cache stays, and never holds an object.
 *
 * A hybrid CPU's PMUs, one for each kind of core, do not exist yet either. They
 * will be copies of this one, cache included, and the driver keeps one
 * description of the ring for them all.
 */
static void lbr_replace_cache(struct pmu *pmu)
{
	unsigned int head = lbr_hw.xsaves ? kmem_cache_size(pmu->task_ctx_cache) :
			    offsetofend(struct x86_perf_task_context, opt);

	lbr_hw.task_offset = ALIGN(head, sizeof(u64));
	pmu->task_ctx_cache = kmem_cache_create("perf_regs_lbr",
						lbr_hw.task_offset + perf_regs_lbr_task_size(),
						XSAVE_ALIGNMENT, 0, NULL);
}

void perf_regs_lbr_init(bool xsaves, bool sign_quirk)
{
	lbr_hw = (struct perf_regs_lbr_hw){
		.depth		= x86_pmu.lbr_nr,
		.top		= x86_pmu.lbr_tos,
		.from		= x86_pmu.lbr_from,
		.to		= x86_pmu.lbr_to,
		.info		= x86_pmu.lbr_info,
		.architectural	= boot_cpu_has(X86_FEATURE_ARCH_LBR),
		.packed		= x86_pmu.intel_cap.lbr_format == LBR_FORMAT_32,
		.has_info	= x86_pmu.lbr_has_info,
		.sign_quirk	= sign_quirk,
		.xsaves		= xsaves,
		.lost_in_sleep	= x86_pmu.lbr_deep_c_reset,
	};
	lbr_hw.top_writable = perf_regs_lbr_top_is_writable();
	lbr_replace_cache(x86_get_pmu(smp_processor_id()));
}

#ifdef PERF_ATTACH_GLOBAL_DATA
/* The data is the task's own, and a CPU-wide event can give it to every task. */
static void *lbr_task_data(struct task_struct *task)
{
	struct perf_ctx_data *ctx_data = rcu_dereference(task->perf_ctx_data);

	return ctx_data ? ctx_data->data : NULL;
}

void perf_regs_lbr_switch(struct perf_event_pmu_context *epc, bool sched_in)
{
	guard(rcu)();
	perf_regs_lbr_sched_task(lbr_task_data(current), current, sched_in);
}

void perf_regs_lbr_fork(struct task_struct *child, bool shares_memory)
{
	guard(rcu)();
	guard(irqsave)();
	perf_regs_lbr_forked(lbr_task_data(child), shares_memory);
}
#else
/* The data belongs to the task's context, and only the task's own events ask for it. */
#define PERF_ATTACH_GLOBAL_DATA	0

void perf_regs_lbr_switch(struct perf_event_pmu_context *epc, bool sched_in)
{
	perf_regs_lbr_sched_task(epc ? epc->task_ctx_data : NULL, current, sched_in);
}

void perf_regs_lbr_fork(struct task_struct *child, bool shares_memory)
{
	struct perf_event_pmu_context *epc;
	struct perf_event_context *ctx;

	guard(rcu)();
	ctx = rcu_dereference(child->perf_event_ctxp);
	if (!ctx)
		return;

	/* Closing an event takes its children out of their contexts at any time. */
	guard(raw_spinlock_irqsave)(&ctx->lock);
	list_for_each_entry(epc, &ctx->pmu_ctx_list, pmu_ctx_entry) {
		if (epc->pmu == this_cpu_read(cpu_hw_events.pmu))
			perf_regs_lbr_forked(epc->task_ctx_data, shares_memory);
	}
}
#endif

void perf_regs_lbr_exec(void)
{
	guard(irqsave)();
	perf_regs_lbr_execed();
}

const struct perf_regs_lbr_hw *perf_regs_helper_lbr_hw(void)
{
	return &lbr_hw;
}

struct perf_regs_lbr_cpu *perf_regs_helper_lbr_cpu(void)
{
	return this_cpu_ptr(&lbr_cpu);
}

void perf_regs_helper_lbr_driver(struct perf_regs_lbr_driver *driver)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);

	*driver = (struct perf_regs_lbr_driver){
		.cpu		= smp_processor_id(),
		.events		= cpuc->n_events,
		.in_use		= cpuc->lbr_users,
		.enabled	= cpuc->enabled,
		.guest_select	= cpuc->lbr_select,
	};
	/* On a CPU that is coming back online, the pointer still dangles. */
	if (cpuc->lbr_users && cpuc->lbr_sel)
		driver->filter = cpuc->lbr_sel->config & x86_pmu.lbr_sel_mask;
}

struct perf_event *perf_regs_helper_lbr_scheduled(unsigned int index)
{
	return this_cpu_ptr(&cpu_hw_events)->event_list[index];
}

void perf_regs_helper_lbr_event(struct perf_event *event,
				struct perf_regs_lbr_event *facts)
{
	*facts = (struct perf_regs_lbr_event){
		.branches	= event->attr.branch_sample_type,
		.uses_ring	= event->hw.flags & PERF_X86_EVENT_NEEDS_BRANCH_STACK,
		.per_task	= event->attach_state & PERF_ATTACH_TASK,
		.global_data	= event->attach_state & PERF_ATTACH_GLOBAL_DATA,
		.logs_counters	= is_branch_counters_group(event),
		.guest		= event->hw.flags & PERF_X86_EVENT_LBR_SELECT,
	};
}

unsigned long perf_regs_helper_lbr_switches(struct task_struct *task)
{
	return task->nvcsw + task->nivcsw;
}

void perf_regs_helper_lbr_pause(void)
{
	perf_pmu_disable(this_cpu_read(cpu_hw_events.pmu));
}

void perf_regs_helper_lbr_unpause(void)
{
	perf_pmu_enable(this_cpu_read(cpu_hw_events.pmu));
}

u64 perf_regs_helper_lbr_rdmsr(u32 msr)
{
	u64 value;

	rdmsrq(msr, value);
	return value;
}

void perf_regs_helper_lbr_wrmsr(u32 msr, const u64 *value)
{
	wrmsrq(msr, *value);
}

bool perf_regs_helper_lbr_wrmsr_safe(u32 msr, const u64 *value)
{
	return !wrmsrq_safe(msr, *value);
}

void perf_regs_helper_lbr_xsaves(void *task_data)
{
	x86_pmu.lbr_save(task_data);
}

void perf_regs_helper_lbr_xrstors(void *task_data)
{
	x86_pmu.lbr_restore(task_data);
}
