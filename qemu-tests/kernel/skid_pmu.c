// SPDX-License-Identifier: GPL-2.0-only
/*
 * A PMU that skids when asked to, for machines whose own counters cannot.
 *
 * A real counter's interrupt may arrive after the task has entered the kernel,
 * even if the event excludes the kernel. This PMU takes a timer interrupt in
 * place of the counter's, and likewise hands the interrupted frame to the perf
 * core without looking at its mode. Its events overflow:
 *
 *   skid//		when /dev/skid_pmu asks: see the ioctls, and the release
 *   skid/timer=1/	once a period, in nanoseconds, wherever the CPU is
 *
 * Like AMD's IBS it fills in the data address and the branch stack beforehand,
 * and for a precise event the call chain. With skid/shared=1/ it fills in
 * nothing and, like the MIPS PMU, hands all such events of one interrupt the
 * same struct perf_sample_data. skid_x86.c adds NMIs and PEBS, and
 * skid_powerpc.c the POWER PMU's sampled addresses.
 *
 * On a kernel that does not clean such samples, this shows any user kernel
 * addresses. It is for test kernels only.
 */
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/init.h>
#include <linux/miscdevice.h>
#include <linux/perf_event.h>
#include <linux/rcupdate.h>
#include <linux/sched/task_stack.h>
#include <linux/workqueue.h>

#include <asm/irq_regs.h>

#include "record.h"
#include "skid_pmu.h"

/* Overflow inside this system call. */
#define SKID_PMU_IN_CALL	_IO('s', 1)
/* Overflow in a kernel thread on this CPU. */
#define SKID_PMU_IN_THREAD	_IO('s', 2)
/* Overflow in an NMI: inside this system call, or on the CPU that the argument names. */
#define SKID_PMU_IN_NMI		_IO('s', 3)
#define SKID_PMU_NMI_ON		_IO('s', 4)

#define SKID_MIN_PERIOD_NS	(10 * NSEC_PER_USEC)
#define SKID_BRANCHES		2

#if !PERF_REGS_HAVE_HRTIMER_SETUP
#define hrtimer_setup(timer, callback, ...) \
	(hrtimer_init(timer, __VA_ARGS__), (timer)->function = (callback))
#define hrtimer_setup_on_stack(timer, callback, ...) \
	(hrtimer_init_on_stack(timer, __VA_ARGS__), (timer)->function = (callback))
#endif

struct skid_cpu {
	/* The scheduled-in events that wait for a request. */
	struct hlist_head events;
	/* The perf core is changing them, so an NMI must keep away. */
	bool paused;
	/* A struct perf_branch_stack with its entries. */
	u64 branches[(sizeof(struct perf_branch_stack) +
		      SKID_BRANCHES * sizeof(struct perf_branch_entry)) / sizeof(u64)];
};

/* Only touched by its own CPU, with interrupts off. */
static DEFINE_PER_CPU(struct skid_cpu, skid_cpu);

struct skid_request {
	struct hrtimer timer;
	bool done;
};

static bool skid_is_timer(struct perf_event *event)
{
	return event->attr.config & SKID_CONFIG_TIMER;
}

/* The way here: a branch from the task's code, then one within the frame's. */
static struct perf_branch_stack *skid_branches(struct pt_regs *regs)
{
	struct perf_branch_stack *stack = (void *)this_cpu_ptr(&skid_cpu)->branches;
	unsigned long ip = instruction_pointer(regs);
	unsigned long user_ip = current->mm ? instruction_pointer(task_pt_regs(current)) : 0;

	stack->nr = SKID_BRANCHES;
	stack->hw_idx = -1ULL;
	stack->entries[0] = (struct perf_branch_entry){ .from = ip, .to = ip };
	stack->entries[1] = (struct perf_branch_entry){ .from = user_ip, .to = ip };
	return stack;
}

void skid_fill(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	if (event->attr.precise_ip && (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN))
		perf_regs_test_save_callchain(data, event, regs);
	if (has_branch_stack(event))
		perf_regs_test_save_branches(data, event, skid_branches(regs));
}

static noinline int skid_own_overflow(struct perf_event *event, struct pt_regs *regs)
{
	unsigned long addr = user_mode(regs) ? user_stack_pointer(regs) : (unsigned long)current;
	struct perf_sample_data data;

	perf_sample_data_init(&data, addr, event->hw.sample_period);
	skid_fill(event, &data, regs);
	return perf_event_overflow(event, &data, regs);
}

static void skid_overflow(struct perf_event *event, struct perf_sample_data *shared,
			  struct pt_regs *regs)
{
	int stop;

	if (event->hw.state & PERF_HES_STOPPED)
		return;

	local64_add(event->hw.sample_period, &event->count);

	/* RCU keeps the buffer that holds a call chain. */
	rcu_read_lock();
	if (event->attr.config & SKID_CONFIG_RECORD)
		stop = skid_record_overflow(event, regs);
	else if (shared && (event->attr.config & SKID_CONFIG_SHARED))
		stop = perf_event_overflow(event, shared, regs);
	else
		stop = skid_own_overflow(event, regs);
	rcu_read_unlock();

	/* A request obeys the refresh limit but not the throttle, so tests can count samples. */
	if (stop && (skid_is_timer(event) || event->pending_disable)) {
		event->hw.state |= PERF_HES_STOPPED;
	} else if (stop) {
		/* Since Linux 6.16 the core has stopped it by now. */
		event->hw.state = 0;
		event->hw.interrupts = 0;
	}
}

void skid_interrupt(struct pt_regs *regs)
{
	struct skid_cpu *cpu = this_cpu_ptr(&skid_cpu);
	struct perf_sample_data shared;
	struct perf_event *event;

	if (READ_ONCE(cpu->paused))
		return;

	perf_sample_data_init(&shared, 0, 1);
	hlist_for_each_entry(event, &cpu->events, hlist_entry)
		skid_overflow(event, &shared, regs);
}

static ktime_t skid_period(struct perf_event *event)
{
	return ns_to_ktime(max_t(u64, event->hw.sample_period, SKID_MIN_PERIOD_NS));
}

static enum hrtimer_restart skid_period_over(struct hrtimer *timer)
{
	struct perf_event *event = container_of(timer, struct perf_event, hw.hrtimer);

	skid_overflow(event, NULL, get_irq_regs());
	if (event->hw.state & PERF_HES_STOPPED)
		return HRTIMER_NORESTART;

	hrtimer_forward_now(timer, skid_period(event));
	return HRTIMER_RESTART;
}

static int skid_event_init(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (event->attr.config & ~SKID_CONFIG_VALID)
		return -EINVAL;
	if (!is_sampling_event(event) || event->attr.freq)
		return -EINVAL;

	hrtimer_setup(&event->hw.hrtimer, skid_period_over, CLOCK_MONOTONIC,
		      HRTIMER_MODE_REL_PINNED_HARD);
	return 0;
}

static void skid_start(struct perf_event *event, int flags)
{
	event->hw.state = 0;
	if (skid_is_timer(event))
		hrtimer_start(&event->hw.hrtimer, skid_period(event),
			      HRTIMER_MODE_REL_PINNED_HARD);
}

static void skid_stop(struct perf_event *event, int flags)
{
	event->hw.state |= PERF_HES_STOPPED;
	/* The timer is this CPU's: if it is running, it is our caller and will see the flag. */
	hrtimer_try_to_cancel(&event->hw.hrtimer);
}

static int skid_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED;
	if (!skid_is_timer(event))
		hlist_add_head(&event->hlist_entry, &this_cpu_ptr(&skid_cpu)->events);
	if (flags & PERF_EF_START)
		skid_start(event, flags);
	return 0;
}

static void skid_del(struct perf_event *event, int flags)
{
	skid_stop(event, flags);
	if (!skid_is_timer(event))
		hlist_del(&event->hlist_entry);
}

static void skid_read(struct perf_event *event)
{
}

static void skid_pause(struct pmu *pmu)
{
	WRITE_ONCE(this_cpu_ptr(&skid_cpu)->paused, true);
}

static void skid_resume(struct pmu *pmu)
{
	WRITE_ONCE(this_cpu_ptr(&skid_cpu)->paused, false);
}

PMU_FORMAT_ATTR(timer, "config:0");
PMU_FORMAT_ATTR(shared, "config:1");
PMU_FORMAT_ATTR(record, "config:2-3");
PMU_FORMAT_ATTR(path, "config:4-5");

static struct attribute *skid_format_attrs[] = {
	&format_attr_timer.attr,
	&format_attr_shared.attr,
	&format_attr_record.attr,
	&format_attr_path.attr,
	NULL
};

static const struct attribute_group skid_format_group = {
	.name = "format",
	.attrs = skid_format_attrs,
};

static const struct attribute_group *skid_attr_groups[] = {
	&skid_format_group,
	NULL
};

static struct pmu skid_pmu = {
	/* Linux 6.1 has room for only one PMU in the hardware context. */
	.task_ctx_nr	= perf_sw_context,
	.attr_groups	= skid_attr_groups,
	.event_init	= skid_event_init,
	.pmu_disable	= skid_pause,
	.pmu_enable	= skid_resume,
	.add		= skid_add,
	.del		= skid_del,
	.start		= skid_start,
	.stop		= skid_stop,
	.read		= skid_read,
};

static enum hrtimer_restart skid_request_due(struct hrtimer *timer)
{
	struct skid_request *request = container_of(timer, struct skid_request, timer);

	skid_interrupt(get_irq_regs());
	WRITE_ONCE(request->done, true);
	return HRTIMER_NORESTART;
}

/* Waits here for an interrupt, so that the frame is the entry code's own work. */
static void skid_now(void)
{
	struct skid_request request = {};

	hrtimer_setup_on_stack(&request.timer, skid_request_due, CLOCK_MONOTONIC,
			       HRTIMER_MODE_REL_PINNED_HARD);

	preempt_disable();
	hrtimer_start(&request.timer, 0, HRTIMER_MODE_REL_PINNED_HARD);
	/* Not cpu_relax(), with which an emulator gives up the rest of its time slice. */
	while (!READ_ONCE(request.done))
		barrier();
	preempt_enable();

	destroy_hrtimer_on_stack(&request.timer);
}

static void skid_work(struct work_struct *work)
{
	skid_now();
}

static long skid_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct work_struct work;
	int err;

	switch (cmd) {
	case SKID_PMU_IN_CALL:
		skid_now();
		return 0;
	case SKID_PMU_IN_THREAD:
		INIT_WORK_ONSTACK(&work, skid_work);
		schedule_work_on(raw_smp_processor_id(), &work);
		flush_work(&work);
		destroy_work_on_stack(&work);
		return 0;
	case SKID_PMU_IN_NMI:
		err = skid_send_nmi(get_cpu());
		put_cpu();
		return err;
	case SKID_PMU_NMI_ON:
		return skid_send_nmi(arg);
	default:
		return -ENOTTY;
	}
}

/* A task that exits with the device open gets here after its memory has gone. */
static int skid_release(struct inode *inode, struct file *file)
{
	if (current->flags & PF_EXITING)
		skid_now();
	return 0;
}

static const struct file_operations skid_fops = {
	.unlocked_ioctl	= skid_ioctl,
	.compat_ioctl	= compat_ptr_ioctl,
	.release	= skid_release,
};

static struct miscdevice skid_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "skid_pmu",
	.fops	= &skid_fops,
	.mode	= 0444,
};

static int __init skid_pmu_init(void)
{
	return perf_pmu_register(&skid_pmu, "skid", -1) ?: misc_register(&skid_device);
}
device_initcall(skid_pmu_init);
