// SPDX-License-Identifier: GPL-2.0-only
/*
 * A PMU that calls the LBR driver where the Intel core PMU does, on machines
 * that have no such PMU. Its events count the NOPs of a task that lbr_step.c
 * follows.
 *
 *   lbr/forget=1/	tasks get no storage, so nothing is saved or restored
 *   lbr/sleepy=1/	while the event exists, an idle CPU loses its entries
 *
 * With lbr_model.hybrid=1 it has only the first CPU, and a second PMU named
 * lbr_atom has the others.
 *
 * /sys/module/lbr_model/parameters/ tells a test what really happened.
 */
#include <linux/moduleparam.h>
#include <linux/perf_event.h>

#include <trace/events/power.h>

#include "../../../arch/x86/events/perf_event.h"
#include "lbr_model.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "lbr_model."

#define LBR_CONFIG_FORGET	BIT(0)
#define LBR_CONFIG_SLEEPY	BIT(1)
#define LBR_COUNTERS		4

/* How often the core swapped two tasks' contexts, and idle emptied a ring. */
static unsigned int swaps, wipes;
module_param(swaps, uint, 0444);
module_param(wipes, uint, 0444);

/* The most MSR accesses in a pause that switched a task out, and in. Write 0 to reset. */
static unsigned int cost_out, cost_in;
module_param(cost_out, uint, 0644);
module_param(cost_in, uint, 0644);

static bool hybrid;
module_param(hybrid, bool, 0444);

static DEFINE_PER_CPU(unsigned int *, pause_cost);
static DEFINE_PER_CPU(struct er_account, lbr_select);
static atomic_t sleepy_events;

static void lbr_sleepy_destroy(struct perf_event *event)
{
	atomic_dec(&sleepy_events);
}

static int lbr_event_init(struct perf_event *event)
{
	u64 config = event->attr.config;
	int err;

	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (config & ~(LBR_CONFIG_FORGET | LBR_CONFIG_SLEEPY))
		return -EINVAL;
	if (!is_sampling_event(event) || event->attr.freq || branch_sample_counters(event))
		return -EINVAL;

	if (branch_sample_call_stack(event))
		event->attach_state |= PERF_ATTACH_TASK_DATA;
	if (has_branch_stack(event)) {
		event->hw.flags |= PERF_X86_EVENT_NEEDS_BRANCH_STACK;
		err = intel_pmu_setup_lbr_filter(event);
		if (err)
			return err;
		event->attach_state |= PERF_ATTACH_SCHED_CB;
	}

	if (config & LBR_CONFIG_FORGET)
		event->attach_state &= ~PERF_ATTACH_TASK_DATA;
	if (config & LBR_CONFIG_SLEEPY) {
		atomic_inc(&sleepy_events);
		event->destroy = lbr_sleepy_destroy;
	}
	return 0;
}

static void lbr_start(struct perf_event *event, int flags)
{
	event->hw.state = 0;
}

static void lbr_stop(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
}

static int lbr_add(struct perf_event *event, int flags)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);

	if (cpuc->n_events == LBR_COUNTERS)
		return -EAGAIN;

	/* There is one filter, so events that want different ones take turns. */
	if (has_branch_stack(event) && cpuc->lbr_sel) {
		if (cpuc->lbr_users && cpuc->lbr_sel->config != event->hw.branch_reg.config)
			return -EAGAIN;
		cpuc->lbr_sel->config = event->hw.branch_reg.config;
	}

	event->hw.state = flags & PERF_EF_START ? 0 : PERF_HES_STOPPED;
	cpuc->event_list[cpuc->n_events++] = event;
	if (has_branch_stack(event))
		intel_pmu_lbr_add(event);
	return 0;
}

static void lbr_del(struct perf_event *event, int flags)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);
	int i = 0;

	while (cpuc->event_list[i] != event)
		i++;
	cpuc->event_list[i] = cpuc->event_list[--cpuc->n_events];

	if (has_branch_stack(event))
		intel_pmu_lbr_del(event);
}

static void lbr_read(struct perf_event *event)
{
}

static void lbr_pmu_disable(struct pmu *pmu)
{
	lbr_model_take_accesses();
	this_cpu_write(cpu_hw_events.enabled, 0);
	intel_pmu_lbr_disable_all();
}

static void lbr_pmu_enable(struct pmu *pmu)
{
	unsigned int *cost = this_cpu_xchg(pause_cost, NULL);

	this_cpu_write(cpu_hw_events.enabled, 1);
	intel_pmu_lbr_enable_all(false);
	if (cost)
		*cost = max(*cost, lbr_model_take_accesses());
}

static void lbr_note_switch(struct perf_event_pmu_context *epc, bool sched_in)
{
	/* With KASAN, x86's this_cpu_write() casts its value without parentheses. */
	unsigned int *cost = sched_in ? &cost_in : &cost_out;

	this_cpu_write(pause_cost, cost);
	/* In a swap the context is the next task's already. */
	if (!sched_in && epc && epc->ctx && epc->ctx->task && epc->ctx->task != current)
		swaps++;
}

#if PERF_REGS_HAVE_SCHED_TASK_TASK
static void lbr_sched_task(struct perf_event_pmu_context *epc, struct task_struct *task,
			   bool sched_in)
{
	lbr_note_switch(epc, sched_in);
	intel_pmu_lbr_sched_task(epc, task, sched_in);
}
#else
static void lbr_sched_task(struct perf_event_pmu_context *epc, bool sched_in)
{
	lbr_note_switch(epc, sched_in);
	intel_pmu_lbr_sched_task(epc, sched_in);
}
#endif

static void lbr_overflow(struct cpu_hw_events *cpuc, struct perf_event *event,
			 struct pt_regs *regs)
{
	struct perf_sample_data data;

	perf_sample_data_init(&data, 0, event->hw.sample_period);
	if (has_branch_stack(event)) {
		intel_pmu_lbr_read();
		intel_pmu_lbr_save_brstack(&data, cpuc, event);
	}
	if (perf_event_overflow(event, &data, regs))
		lbr_stop(event, 0);
}

void lbr_pmu_count(struct pt_regs *regs)
{
	struct cpu_hw_events *cpuc = this_cpu_ptr(&cpu_hw_events);

	for (int i = 0; i < cpuc->n_events; i++) {
		struct perf_event *event = cpuc->event_list[i];

		if (event->hw.state || event->attr.exclude_user)
			continue;

		local64_inc(&event->count);
		if (local64_sub_return(1, &event->hw.period_left) > 0)
			continue;

		local64_set(&event->hw.period_left, event->hw.sample_period);
		lbr_overflow(cpuc, event, regs);
	}
}

static void lbr_idle(void *unused, unsigned int state, unsigned int cpu)
{
	if (state != PWR_EVENT_EXIT && atomic_read(&sleepy_events) && lbr_model_wipe())
		wipes++;
}

PMU_FORMAT_ATTR(forget, "config:0");
PMU_FORMAT_ATTR(sleepy, "config:1");

static struct attribute *lbr_format_attrs[] = {
	&format_attr_forget.attr,
	&format_attr_sleepy.attr,
	NULL
};

static const struct attribute_group lbr_format_group = {
	.name = "format",
	.attrs = lbr_format_attrs,
};

static ssize_t branches_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", x86_pmu.lbr_nr);
}
static DEVICE_ATTR_RO(branches);

static struct attribute *lbr_caps_attrs[] = {
	&dev_attr_branches.attr,
	NULL
};

static const struct attribute_group lbr_caps_group = {
	.name = "caps",
	.attrs = lbr_caps_attrs,
};

static const struct attribute_group *lbr_attr_groups[] = {
	&lbr_format_group,
	&lbr_caps_group,
	NULL
};

static bool lbr_is_elsewhere(struct pmu *pmu, int cpu)
{
	return per_cpu(cpu_hw_events, cpu).pmu != pmu;
}

/* As in the driver, the ring is set up on this one, and those that get events are copies. */
static struct pmu boot_pmu = {
	.task_ctx_nr	= perf_hw_context,
	.attr_groups	= lbr_attr_groups,
	.event_init	= lbr_event_init,
	.pmu_enable	= lbr_pmu_enable,
	.pmu_disable	= lbr_pmu_disable,
	.add		= lbr_add,
	.del		= lbr_del,
	.start		= lbr_start,
	.stop		= lbr_stop,
	.read		= lbr_read,
	.sched_task	= lbr_sched_task,
#ifndef PERF_ATTACH_GLOBAL_DATA
	.swap_task_ctx	= intel_pmu_lbr_swap_task_ctx,
#endif
	.filter		= lbr_is_elsewhere,
};

static struct pmu core_pmu, atom_pmu;

static int __init lbr_pmu_init(void)
{
	int cpu;

	/* The driver's state is the real PMU's, if there is one. */
	if (x86_pmu.handle_irq)
		return 0;

	this_cpu_write(cpu_hw_events.pmu, &boot_pmu);
	if (!lbr_model_init())
		return 0;

	core_pmu = boot_pmu;
	atom_pmu = boot_pmu;
	for_each_possible_cpu(cpu) {
		struct cpu_hw_events *cpuc = per_cpu_ptr(&cpu_hw_events, cpu);

		cpuc->pmu = hybrid && cpu ? &atom_pmu : &core_pmu;
		if (x86_pmu.lbr_sel_map)
			cpuc->lbr_sel = per_cpu_ptr(&lbr_select, cpu);
	}

	return register_trace_cpu_idle(lbr_idle, NULL) ?: lbr_step_init() ?:
	       perf_pmu_register(&core_pmu, "lbr", -1) ?:
	       (hybrid ? perf_pmu_register(&atom_pmu, "lbr_atom", -1) : 0);
}

/* Just after the x86 driver has found no PMU: there is one CPU, and no work queue runs yet. */
early_initcall(lbr_pmu_init);
