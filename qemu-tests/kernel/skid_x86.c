// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the test PMU has only on x86: real NMIs, and a model of PEBS.
 *
 * With PEBS the CPU writes a record at the event, and interrupts later. The
 * model makes up the record, then builds the sample from it and from the
 * interrupt's frame as ds.c does, and hands it over through the same calls.
 *
 *   skid/record=1/	the record is of the instruction that entered the kernel
 *   skid/record=2/	the record is of kernel code
 *
 *   skid/path=0/	the last record of an interrupt, which is an overflow
 *   skid/path=1/	an earlier one, which goes straight to the ring
 *   skid/path=2/	one that a context switch drains, with no interrupt frame
 */
#include <linux/bitfield.h>
#include <linux/perf_regs_rust_x86.h>
#include <linux/sched/task_stack.h>

#include <asm/apic.h>
#include <asm/nmi.h>

#include "../../../arch/x86/events/perf_event.h"
#include "skid_pmu.h"

enum { PATH_OVERFLOW, PATH_OUTPUT, PATH_DRAIN };

/* SYSCALL and INT $0x80 have the same length. */
#define SYSCALL_INSN_SIZE	2

static DEFINE_PER_CPU(int, nmi_sent);

static void pebs_make_record(struct perf_event *event, struct pt_regs *record)
{
	if (FIELD_GET(SKID_CONFIG_RECORD, event->attr.config) == RECORD_USER) {
		*record = *task_pt_regs(current);
		record->ip -= SYSCALL_INSN_SIZE;
		record->ax = record->orig_ax;
	} else {
		*record = (struct pt_regs){ .ip = _THIS_IP_, .flags = X86_EFLAGS_FIXED };
		record->ax = record->bx = record->di = (unsigned long)current;
		record->bp = record->sp = (unsigned long)record;
	}
}

/* A record has no segment registers. */
static void pebs_take_registers(struct pt_regs *regs, const struct pt_regs *record)
{
	struct pt_regs segments = *regs;

	*regs = *record;
	regs->ss = segments.ss;
#ifdef CONFIG_X86_32
	regs->ds = segments.ds;
	regs->es = segments.es;
	regs->fs = segments.fs;
#endif
}

int skid_record_overflow(struct perf_event *event, struct pt_regs *iregs)
{
	unsigned int path = FIELD_GET(SKID_CONFIG_PATH, event->attr.config);
	struct x86_perf_regs reported = {};
	struct pt_regs *regs = &reported.regs;
	static struct pt_regs no_interrupt;
	struct perf_sample_data data;
	struct pt_regs record;

	if (path == PATH_DRAIN)
		iregs = &no_interrupt;

	pebs_make_record(event, &record);
	perf_sample_data_init(&data, record.sp, event->hw.sample_period);
	skid_fill(event, &data, iregs);

	*regs = *iregs;
	/* Before Ice Lake, asking for REGS_USER alone does not bring them. */
	if (event->attr.sample_type & PERF_SAMPLE_REGS_INTR)
		pebs_take_registers(regs, &record);
	regs->flags = record.flags | PERF_EFLAGS_EXACT;
	set_linear_ip(regs, record.ip);

	if (path == PATH_OVERFLOW)
		return perf_regs_record_overflow(event, &data, regs, iregs);

	perf_regs_record_output(event, &data, regs, iregs);
	return 0;
}

static int skid_nmi(unsigned int type, struct pt_regs *regs)
{
	if (!this_cpu_read(nmi_sent))
		return NMI_DONE;

	skid_interrupt(regs);
	this_cpu_write(nmi_sent, 0);
	return NMI_HANDLED;
}

int skid_send_nmi(unsigned int cpu)
{
	int *sent;

	if (cpu >= nr_cpu_ids || !cpu_online(cpu))
		return -EINVAL;

	sent = per_cpu_ptr(&nmi_sent, cpu);
	if (xchg(sent, 1))
		return -EBUSY;

	preempt_disable();
	apic->send_IPI_mask(cpumask_of(cpu), NMI_VECTOR);
	while (READ_ONCE(*sent))
		cpu_relax();
	preempt_enable();
	return 0;
}

static int __init skid_x86_init(void)
{
	return register_nmi_handler(NMI_LOCAL, skid_nmi, 0, "skid");
}
device_initcall(skid_x86_init);
