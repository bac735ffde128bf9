/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A model of Intel's last-branch record, under the kernel's own driver:
 *
 *   lbr_model.c	the MSRs
 *   lbr_step.c		feeds them a task's calls and returns
 *   lbr_pmu.c		a PMU that drives the driver as the Intel core PMU does
 *   lbr_redirect.h	sends the driver's MSR accesses to the model
 */
#ifndef _LBR_MODEL_H
#define _LBR_MODEL_H

#include <linux/types.h>

struct pt_regs;

/* RDMSR, WRMSR and CPUID. Without a model they reach the real CPU. */
u64 lbr_model_rdmsr(u32 msr);
void lbr_model_wrmsr(u32 msr, u64 value);
int lbr_model_wrmsr_safe(u32 msr, u64 value);
void lbr_model_cpuid(u32 leaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx);

/* Sets the driver up for the chosen CPU. False if there is to be no model. */
bool lbr_model_init(void);

/* These are about this CPU, and need interrupts off. */
void lbr_model_call(unsigned long from, unsigned long to);
void lbr_model_return(unsigned long from, unsigned long to);
void lbr_model_iret(unsigned long to);
bool lbr_model_wipe(void);
unsigned int lbr_model_take_accesses(void);
void lbr_pmu_count(struct pt_regs *regs);

int lbr_step_init(void);

/* A label in entry_64.S. */
extern unsigned char native_irq_return_iret[];

#endif /* _LBR_MODEL_H */
