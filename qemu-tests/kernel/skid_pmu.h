/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SKID_PMU_H
#define _SKID_PMU_H

#include <linux/perf_event.h>

/* An event's config. The skid_*.c files describe each field. */
#define SKID_CONFIG_TIMER	BIT(0)
#define SKID_CONFIG_SHARED	BIT(1)
#define SKID_CONFIG_RECORD	GENMASK(3, 2)
#define SKID_CONFIG_PATH	GENMASK(5, 4)

enum { RECORD_USER = 1, RECORD_KERNEL };

/* Fill in the call chain at @regs if the event is precise, and its branch stack. */
void skid_fill(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs);

/* Overflow this CPU's events that wait for a request. */
void skid_interrupt(struct pt_regs *regs);

#if defined(CONFIG_X86) || defined(CONFIG_PPC_PERF_CTRS)
#define SKID_CONFIG_VALID	GENMASK(5, 0)

/* An overflow of which the hardware has made a record, and whose interrupt has @iregs. */
int skid_record_overflow(struct perf_event *event, struct pt_regs *iregs);
#else
#define SKID_CONFIG_VALID	(SKID_CONFIG_TIMER | SKID_CONFIG_SHARED)

static inline int skid_record_overflow(struct perf_event *event, struct pt_regs *iregs)
{
	return 0;
}
#endif

#ifdef CONFIG_X86
int skid_send_nmi(unsigned int cpu);
#else
static inline int skid_send_nmi(unsigned int cpu)
{
	return -ENOTTY;
}
#endif

#endif /* _SKID_PMU_H */
