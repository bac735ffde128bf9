// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

#ifdef CONFIG_PERF_REGS_RUST_LBR
#include "../../../../../arch/x86/events/perf_event.h"
#endif

static void __used frame(void)
{
	STRUCT(pt_regs);
	FIELD(pt_regs, ax);
	FIELD(pt_regs, bx);
	FIELD(pt_regs, cx);
	FIELD(pt_regs, dx);
	FIELD(pt_regs, si);
	FIELD(pt_regs, di);
	FIELD(pt_regs, bp);
	FIELD(pt_regs, sp);
	FIELD(pt_regs, ip);
	FIELD(pt_regs, flags);
	FIELD(pt_regs, cs);
	FIELD(pt_regs, ss);
#ifdef CONFIG_X86_32
	FIELD(pt_regs, ds);
	FIELD(pt_regs, es);
	FIELD(pt_regs, fs);
	FIELD(pt_regs, gs);
#else
	FIELD(pt_regs, r8);
	FIELD(pt_regs, r9);
	FIELD(pt_regs, r10);
	FIELD(pt_regs, r11);
	FIELD(pt_regs, r12);
	FIELD(pt_regs, r13);
	FIELD(pt_regs, r14);
	FIELD(pt_regs, r15);
#endif
	END();

	STRUCT(x86_perf_regs);
	FIELD(x86_perf_regs, regs);
	FIELD(x86_perf_regs, xmm_regs);
	END();

	VALUE(USER_CS, __USER_CS);
	VALUE(HAS_PARAVIRT_CS, IS_ENABLED(CONFIG_PARAVIRT_XXL));
}

#ifdef CONFIG_X86_64
static void __used task(void)
{
	MODULE(task);
	USIZE(STACK, offsetof(struct task_struct, stack));
	USIZE(USER_FRAME, THREAD_SIZE - TOP_OF_KERNEL_STACK_PADDING - sizeof(struct pt_regs));
	END();
}
#endif

#ifdef CONFIG_PERF_REGS_RUST_LBR
static void __used branch_records(void)
{
	STRUCT(perf_regs_lbr_hw);
	FIELD(perf_regs_lbr_hw, depth);
	FIELD(perf_regs_lbr_hw, top);
	FIELD(perf_regs_lbr_hw, from);
	FIELD(perf_regs_lbr_hw, to);
	FIELD(perf_regs_lbr_hw, info);
	FIELD(perf_regs_lbr_hw, task_offset);
	FIELD(perf_regs_lbr_hw, architectural);
	FIELD(perf_regs_lbr_hw, packed);
	FIELD(perf_regs_lbr_hw, has_info);
	FIELD(perf_regs_lbr_hw, sign_quirk);
	FIELD(perf_regs_lbr_hw, xsaves);
	FIELD(perf_regs_lbr_hw, lost_in_sleep);
	FIELD(perf_regs_lbr_hw, top_writable);
	END();

	STRUCT(perf_regs_lbr_driver);
	FIELD(perf_regs_lbr_driver, filter);
	FIELD(perf_regs_lbr_driver, cpu);
	FIELD(perf_regs_lbr_driver, events);
	FIELD(perf_regs_lbr_driver, in_use);
	FIELD(perf_regs_lbr_driver, enabled);
	FIELD(perf_regs_lbr_driver, guest_select);
	END();

	STRUCT(perf_regs_lbr_event);
	FIELD(perf_regs_lbr_event, branches);
	FIELD(perf_regs_lbr_event, uses_ring);
	FIELD(perf_regs_lbr_event, per_task);
	FIELD(perf_regs_lbr_event, global_data);
	FIELD(perf_regs_lbr_event, logs_counters);
	FIELD(perf_regs_lbr_event, guest);
	END();

	STRUCT(perf_regs_lbr_cpu);
	FIELD(perf_regs_lbr_cpu, words);
	END();

	MODULE(lbr);
	VALUE(MAX_DEPTH, MAX_LBR_ENTRIES);
	VALUE(LBR_SELECT, MSR_LBR_SELECT);
	VALUE(DEBUGCTL, MSR_IA32_DEBUGCTLMSR);
	VALUE(ARCH_LBR_DEPTH, MSR_ARCH_LBR_DEPTH);
	END();
}
#endif
