// SPDX-License-Identifier: GPL-2.0-only
#include "../../layout.h"
#include "helpers.h"

#ifdef CONFIG_PERF_REGS_RUST_LBR
#include "../../../../../arch/x86/events/perf_event.h"
#endif

static void __used frame(void)
{
	LAYOUT_STRUCT(pt_regs);
	LAYOUT_FIELD(pt_regs, ax);
	LAYOUT_FIELD(pt_regs, bx);
	LAYOUT_FIELD(pt_regs, cx);
	LAYOUT_FIELD(pt_regs, dx);
	LAYOUT_FIELD(pt_regs, si);
	LAYOUT_FIELD(pt_regs, di);
	LAYOUT_FIELD(pt_regs, bp);
	LAYOUT_FIELD(pt_regs, sp);
	LAYOUT_FIELD(pt_regs, ip);
	LAYOUT_FIELD(pt_regs, flags);
	LAYOUT_FIELD(pt_regs, cs);
	LAYOUT_FIELD(pt_regs, ss);
#ifdef CONFIG_X86_32
	LAYOUT_FIELD(pt_regs, ds);
	LAYOUT_FIELD(pt_regs, es);
	LAYOUT_FIELD(pt_regs, fs);
	LAYOUT_FIELD(pt_regs, gs);
#else
	LAYOUT_FIELD(pt_regs, r8);
	LAYOUT_FIELD(pt_regs, r9);
	LAYOUT_FIELD(pt_regs, r10);
	LAYOUT_FIELD(pt_regs, r11);
	LAYOUT_FIELD(pt_regs, r12);
	LAYOUT_FIELD(pt_regs, r13);
	LAYOUT_FIELD(pt_regs, r14);
	LAYOUT_FIELD(pt_regs, r15);
#endif
	LAYOUT_END();

	LAYOUT_STRUCT(x86_perf_regs);
	LAYOUT_FIELD(x86_perf_regs, regs);
	LAYOUT_FIELD(x86_perf_regs, xmm_regs);
	LAYOUT_END();

	LAYOUT_VALUE(USER_CS, __USER_CS);
	LAYOUT_VALUE(KERNEL_DS, __KERNEL_DS);
	LAYOUT_VALUE(HAS_PARAVIRT_CS, IS_ENABLED(CONFIG_PARAVIRT_XXL));
}

static void __used task(void)
{
	LAYOUT_USIZE(COMPAT_FLAG, 0);
	LAYOUT_USIZE(USER_FRAME,
		     THREAD_SIZE - TOP_OF_KERNEL_STACK_PADDING - sizeof(struct pt_regs));
}

#ifdef CONFIG_PERF_REGS_RUST_LBR
static void __used branch_records(void)
{
	LAYOUT_STRUCT(perf_regs_lbr_hw);
	LAYOUT_FIELD(perf_regs_lbr_hw, depth);
	LAYOUT_FIELD(perf_regs_lbr_hw, top);
	LAYOUT_FIELD(perf_regs_lbr_hw, from);
	LAYOUT_FIELD(perf_regs_lbr_hw, to);
	LAYOUT_FIELD(perf_regs_lbr_hw, info);
	LAYOUT_FIELD(perf_regs_lbr_hw, task_offset);
	LAYOUT_FIELD(perf_regs_lbr_hw, architectural);
	LAYOUT_FIELD(perf_regs_lbr_hw, packed);
	LAYOUT_FIELD(perf_regs_lbr_hw, has_info);
	LAYOUT_FIELD(perf_regs_lbr_hw, sign_quirk);
	LAYOUT_FIELD(perf_regs_lbr_hw, xsaves);
	LAYOUT_FIELD(perf_regs_lbr_hw, lost_in_sleep);
	LAYOUT_FIELD(perf_regs_lbr_hw, top_writable);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_regs_lbr_driver);
	LAYOUT_FIELD(perf_regs_lbr_driver, filter);
	LAYOUT_FIELD(perf_regs_lbr_driver, cpu);
	LAYOUT_FIELD(perf_regs_lbr_driver, events);
	LAYOUT_FIELD(perf_regs_lbr_driver, in_use);
	LAYOUT_FIELD(perf_regs_lbr_driver, enabled);
	LAYOUT_FIELD(perf_regs_lbr_driver, guest_select);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_regs_lbr_event);
	LAYOUT_FIELD(perf_regs_lbr_event, branches);
	LAYOUT_FIELD(perf_regs_lbr_event, uses_ring);
	LAYOUT_FIELD(perf_regs_lbr_event, per_task);
	LAYOUT_FIELD(perf_regs_lbr_event, global_data);
	LAYOUT_FIELD(perf_regs_lbr_event, logs_counters);
	LAYOUT_FIELD(perf_regs_lbr_event, guest);
	LAYOUT_END();

	LAYOUT_STRUCT(perf_regs_lbr_cpu);
	LAYOUT_FIELD(perf_regs_lbr_cpu, words);
	LAYOUT_END();

	LAYOUT_MODULE(lbr);
	LAYOUT_VALUE(MAX_DEPTH, MAX_LBR_ENTRIES);
	LAYOUT_VALUE(LBR_SELECT, MSR_LBR_SELECT);
	LAYOUT_VALUE(DEBUGCTL, MSR_IA32_DEBUGCTLMSR);
	LAYOUT_VALUE(ARCH_LBR_DEPTH, MSR_ARCH_LBR_DEPTH);
	LAYOUT_END();
}
#endif
