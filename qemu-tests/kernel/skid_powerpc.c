// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the test PMU has only on PowerPC: a model of core-book3s.c.
 *
 * At an overflow the CPU keeps the addresses of an instruction and its data in
 * SIAR and SDAR, and interrupts later. The driver marks the interrupt's frame,
 * and the perf core then asks it for IP, misc and a call chain's first entry.
 * QEMU keeps what is written to those registers but never sets them. So the
 * model sets them and marks the frame, and the real driver gives the answers.
 *
 *   skid/record=1/	the record is of the task's last instruction
 *   skid/record=2/	the record is of kernel code
 */
#include <linux/bitfield.h>
#include <linux/sched/task_stack.h>

#include <asm/interrupt.h>

#include "skid_pmu.h"

int skid_record_overflow(struct perf_event *event, struct pt_regs *iregs)
{
	bool of_task = FIELD_GET(SKID_CONFIG_RECORD, event->attr.config) == RECORD_USER;
	struct pt_regs *user = task_pt_regs(current);
	struct pt_regs regs = *iregs;
	struct perf_sample_data data;

	mtspr(SPRN_SIAR, of_task ? user->nip - sizeof(u32) : _THIS_IP_);
	mtspr(SPRN_SDAR, of_task ? user->gpr[1] : (unsigned long)current);

	/* The driver keeps MMCRA in dsisr, SIER in dar, and whether to use SIAR in result. */
	regs.trap = INTERRUPT_PERFMON;
	regs.dsisr = MMCRA_SAMPLE_ENABLE;
	regs.dar = SIER_SIAR_VALID | SIER_SDAR_VALID | (of_task ? SIER_SIPR : 0);
	regs.result = 1;

	/* It drops such a sample itself, and hides such a data address. */
	if (event->attr.exclude_kernel && !of_task && (event->attr.sample_type & PERF_SAMPLE_IP))
		return 0;
	perf_sample_data_init(&data, of_task || !event->attr.exclude_kernel ? mfspr(SPRN_SDAR) : 0,
			      event->hw.sample_period);

	return perf_event_overflow(event, &data, &regs);
}
