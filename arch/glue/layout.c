// SPDX-License-Identifier: GPL-2.0-only
/*
 * Layouts and constants as the kernel's own compiler sees them. Like
 * asm-offsets.c this is never linked: its assembly carries lines of Rust, which
 * the Makefile cuts out and the Rust code holds bindgen's output against.
 */
#include "helpers.h"

#ifdef CONFIG_PERF_REGS_RUST_LBR
#include "../../../arch/x86/events/perf_event.h"
#endif

#define RUST(text, value)	({ asm volatile("\n.ascii \"->" text "\"" : : "i" (value)); })

/* Braces mean something to x86 assembly templates, so the Makefile puts them in. */
#define MODULE(name)		RUST("pub mod " #name " <", 0)
#define END()			RUST(">", 0)
#define USIZE(name, value)	RUST("pub const " #name ": usize = %0;", value)
#define VALUE(name, value)	RUST("pub const " #name ": u64 = %0_i64 as u64;", value)

#define STRUCT(type)		({ MODULE(type); USIZE(SIZE, sizeof(struct type)); })
#define FIELD(type, name)	USIZE(name, offsetof(struct type, name))
#define SAMPLE(name)		VALUE(name, PERF_SAMPLE_##name)

static void __used frame(void)
{
	STRUCT(pt_regs);
#ifdef CONFIG_X86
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
#endif
#ifdef CONFIG_X86_32
	FIELD(pt_regs, ds);
	FIELD(pt_regs, es);
	FIELD(pt_regs, fs);
	FIELD(pt_regs, gs);
#endif
#ifdef CONFIG_X86_64
	FIELD(pt_regs, r8);
	FIELD(pt_regs, r9);
	FIELD(pt_regs, r10);
	FIELD(pt_regs, r11);
	FIELD(pt_regs, r12);
	FIELD(pt_regs, r13);
	FIELD(pt_regs, r14);
	FIELD(pt_regs, r15);
#endif
#ifdef CONFIG_ARM64
	FIELD(pt_regs, regs);
	FIELD(pt_regs, sp);
	FIELD(pt_regs, pc);
	FIELD(pt_regs, pstate);
#endif
#ifdef CONFIG_MIPS
	FIELD(pt_regs, regs);
	FIELD(pt_regs, cp0_status);
	FIELD(pt_regs, cp0_cause);
	FIELD(pt_regs, cp0_epc);
#endif
	END();

#ifdef CONFIG_X86
	STRUCT(x86_perf_regs);
	FIELD(x86_perf_regs, regs);
	FIELD(x86_perf_regs, xmm_regs);
	END();

	VALUE(USER_CS, __USER_CS);
	VALUE(HAS_PARAVIRT_CS, IS_ENABLED(CONFIG_PARAVIRT_XXL));
#endif
}

/* Every dump needs its task's ABI, and a call to a helper would cost more than the look-up. */
static void __used task(void)
{
	MODULE(task);
#ifdef CONFIG_X86_64
	USIZE(STACK, offsetof(struct task_struct, stack));
	USIZE(USER_FRAME, THREAD_SIZE - TOP_OF_KERNEL_STACK_PADDING - sizeof(struct pt_regs));
#endif
#ifdef CONFIG_ARM64
	USIZE(FLAGS, offsetof(struct task_struct, thread_info.flags));
	USIZE(COMPAT, IS_ENABLED(CONFIG_COMPAT) ? _TIF_32BIT : 0);
#endif
#if defined(CONFIG_MIPS) && defined(CONFIG_64BIT)
	BUILD_BUG_ON(IS_ENABLED(CONFIG_THREAD_INFO_IN_TASK));
	USIZE(THREAD_INFO, offsetof(struct task_struct, stack));
	USIZE(FLAGS, offsetof(struct thread_info, flags));
	USIZE(NARROW_REGISTERS, _TIF_32BIT_REGS);
#endif
	END();

	STRUCT(perf_regs_stacks);
	FIELD(perf_regs_stacks, sp);
	FIELD(perf_regs_stacks, top);
	FIELD(perf_regs_stacks, signal_start);
	FIELD(perf_regs_stacks, signal_size);
	END();
}

static void __used perf_core(void)
{
	STRUCT(perf_regs);
	FIELD(perf_regs, abi);
	FIELD(perf_regs, regs);
	END();

	STRUCT(perf_output_handle);
	FIELD(perf_output_handle, size);
	FIELD(perf_output_handle, addr);
	END();

	STRUCT(perf_event_attr);
	FIELD(perf_event_attr, sample_type);
	FIELD(perf_event_attr, sample_regs_user);
	FIELD(perf_event_attr, sample_regs_intr);
	END();

	STRUCT(perf_sample_data);
	FIELD(perf_sample_data, sample_flags);
	FIELD(perf_sample_data, ip);
	FIELD(perf_sample_data, addr);
	FIELD(perf_sample_data, callchain);
	FIELD(perf_sample_data, br_stack);
	FIELD(perf_sample_data, regs_user);
	FIELD(perf_sample_data, regs_intr);
	END();

	STRUCT(perf_callchain_entry);
	FIELD(perf_callchain_entry, nr);
	END();

	STRUCT(perf_branch_stack);
	FIELD(perf_branch_stack, nr);
	FIELD(perf_branch_stack, entries);
	END();

	STRUCT(perf_branch_entry);
	FIELD(perf_branch_entry, from);
	FIELD(perf_branch_entry, to);
	END();

	MODULE(sample);
	SAMPLE(IP);
	SAMPLE(ADDR);
	SAMPLE(CALLCHAIN);
	SAMPLE(BRANCH_STACK);
	SAMPLE(REGS_USER);
	SAMPLE(REGS_INTR);
	SAMPLE(PHYS_ADDR);
	SAMPLE(DATA_PAGE_SIZE);
	SAMPLE(CODE_PAGE_SIZE);
	SAMPLE(MAX);
	SAMPLE(BRANCH_USER);
	SAMPLE(BRANCH_KERNEL);
	SAMPLE(BRANCH_CALL_STACK);
	SAMPLE(REGS_ABI_NONE);
	SAMPLE(REGS_ABI_32);
	SAMPLE(REGS_ABI_64);
	END();

	/* In halves, since a 32-bit compiler has no 64-bit immediates. */
	VALUE(EXTENDED_MASK_HIGH, (s32)upper_32_bits(PERF_REG_EXTENDED_MASK));
	VALUE(EXTENDED_MASK_LOW, (s32)lower_32_bits(PERF_REG_EXTENDED_MASK));
	VALUE(EINVAL, EINVAL);
}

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
