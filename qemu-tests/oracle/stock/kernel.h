/* SPDX-License-Identifier: GPL-2.0-only */
/* As much of a kernel as perf_regs.c and asm/ptrace.h need, on the host. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define __KERNEL__

typedef uint16_t u16, __u16;
typedef uint32_t u32, __u32;
typedef uint64_t u64, __u64;
typedef int32_t s32;
typedef int64_t s64;

/*
 * A 32-bit kernel's long. The headers cast pointers to it, which works because
 * the frames are static and the program is not position-independent.
 */
#if defined(CONFIG_X86_32) || defined(CONFIG_32BIT)
#define long			int
#endif
#ifdef CONFIG_32BIT
/* It has a long long, and nothing that is needed. */
#define _UAPI_ASM_PTRACE_H
#endif
#ifdef CONFIG_X86_32
#define __i386__		1
#endif

#define __aligned(bytes)	__attribute__((__aligned__(bytes)))
#define asmlinkage
#define __user
#define __noreturn
#define unlikely(condition)	(condition)
#define static_assert		_Static_assert
#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define DEFINE_PER_CPU(type, name)	type name
#define this_cpu_ptr(pointer)	(pointer)

#define PERF_SAMPLE_REGS_ABI_NONE	0
#define PERF_SAMPLE_REGS_ABI_32		1
#define PERF_SAMPLE_REGS_ABI_64		2

#define EINVAL			22
#define __USER_CS		0x33
#define SEGMENT_RPL_MASK	3
#define USER_RPL		3
#define X86_VM_MASK		0
#define X86_EFLAGS_IF		0x200
#define THREAD_SIZE		16384
#define KU_MASK			0x18
#define KU_USER			0x10
#define CAUSEF_BD		0x80000000

/* Named only by inline functions that are never called. */
#define entry_SYSCALL_64		0
#define entry_SYSCALL_64_safe_stack	0
#define entry_SYSRETQ_unsafe_stack	0
#define entry_SYSRETQ_end		0

/* What a kernel would know without being told in an argument. */
extern struct machine {
	u64 narrow_task;
	u64 sve_bytes;
	u64 in_nmi;
	u64 warned;
} machine;

struct task_struct;
#define current			((struct task_struct *)NULL)
#define in_nmi()		(machine.in_nmi)
#define system_supports_sve()	(machine.sve_bytes != 0)
#define task_get_sve_vl(task)	(machine.sve_bytes)
#define is_compat_thread(info)	(machine.narrow_task)
#define test_tsk_thread_flag(task, flag) (machine.narrow_task)
#define WARN_ON_ONCE(condition)	((condition) ? (machine.warned = 1) : 0)

#include <asm/perf_regs.h>
#include <asm/ptrace.h>

extern struct x86_perf_regs {
	struct pt_regs regs;
	u64 *xmm_regs;
} user;

#undef task_pt_regs
#define task_pt_regs(task)	(&user.regs)

struct perf_regs {
	u64 abi;
	struct pt_regs *regs;
};

u64 perf_reg_value(struct pt_regs *regs, int index);
int perf_reg_validate(u64 mask);
u64 perf_reg_abi(struct task_struct *task);
void perf_get_regs_user(struct perf_regs *out, struct pt_regs *regs);
