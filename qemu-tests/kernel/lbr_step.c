// SPDX-License-Identifier: GPL-2.0-only
/*
 * Feeds the model. A task asks to be followed by ignoring SIGTRAP and setting
 * the trap flag. Each trap then looks at the instruction that the task is about
 * to execute, so nothing has to be remembered across a switch or a fork.
 *
 * It knows direct near calls, plain returns, and the NOP that the PMU counts.
 * Of the kernel's returns to the task, it records the one before that NOP.
 * It cannot see the instruction that follows a system call, nor take a page
 * fault to read one.
 */
#include <linux/kdebug.h>
#include <linux/notifier.h>
#include <linux/ptrace.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include <asm/debugreg.h>
#include <asm/text-patching.h>

#include "lbr_model.h"

#define NOP_INSN_OPCODE		0x90

static bool peek(void *value, unsigned long address, size_t size)
{
	return !copy_from_user_nofault(value, (void __user *)address, size);
}

static void lbr_step(struct pt_regs *regs)
{
	unsigned long ip = regs->ip, to = 0;
	s32 distance;
	u8 opcode;

	if (!peek(&opcode, ip, sizeof(opcode)))
		return;

	switch (opcode) {
	case CALL_INSN_OPCODE:
		/* A call to the next instruction only fetches the pc, and never returns. */
		if (peek(&distance, ip + 1, sizeof(distance)) && distance)
			lbr_model_call(ip, ip + CALL_INSN_SIZE + distance);
		break;
	case RET_INSN_OPCODE:
		if (peek(&to, regs->sp, user_64bit_mode(regs) ? 8 : 4))
			lbr_model_return(ip, to);
		break;
	case NOP_INSN_OPCODE:
		lbr_model_iret(ip);
		lbr_pmu_count(regs);
		break;
	}
}

static int lbr_trap(struct notifier_block *block, unsigned long reason, void *data)
{
	struct die_args *args = data;

	if (reason != DIE_DEBUG || !user_mode(args->regs) || current->ptrace ||
	    !(*(unsigned long *)args->err & DR_STEP) ||
	    current->sighand->action[SIGTRAP - 1].sa.sa_handler != SIG_IGN)
		return NOTIFY_DONE;

	lbr_step(args->regs);
	return NOTIFY_STOP;
}

static struct notifier_block lbr_notifier = {
	.notifier_call = lbr_trap,
};

int __init lbr_step_init(void)
{
	return register_die_notifier(&lbr_notifier);
}
