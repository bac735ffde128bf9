// SPDX-License-Identifier: GPL-2.0-only
/*
 * The MSRs of Intel's last-branch record, as the kernel's driver expects them
 * to behave. Two boot parameters choose the hardware:
 *
 *   lbr_model.cpu=		skylake (the default), haswell, core2, arch or none
 *   lbr_model.read_only_tos=1	the top-of-stack ignores writes
 *
 * There is no predictor, so bit 4 of a branch's source stands for "mispredicted".
 * That gives the flags and the info words something to lose.
 */
#include <linux/moduleparam.h>
#include <linux/perf_event.h>
#include <linux/string.h>

#if __has_include("asm/cpuid/api.h")
#include <asm/cpuid/api.h>
#endif

#include "../../../arch/x86/events/perf_event.h"
#include "lbr_model.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "lbr_model."

#ifndef rdmsrq
#define rdmsrq			rdmsrl
#define wrmsrq			wrmsrl
#define wrmsrq_safe		wrmsrl_safe
#endif

/* LBR_SELECT says what to leave out, and LBR_CTL what to record. */
#define SELECT_NO_USER		BIT(1)
#define SELECT_NO_CALL		BIT(3)
#define SELECT_NO_RETURN	BIT(5)
#define SELECT_NO_FAR		BIT(8)
#define SELECT_CALL_STACK	BIT(9)
#define CTL_USER		BIT(2)
#define CTL_CALL		BIT(19)
#define CTL_RETURN		BIT(21)

#define TYPE_CALL		4ULL
#define TYPE_RETURN		5ULL
#define CPUID_ARCH_LBR		28
#define ARCH_DEPTH		32

enum lbr_cpu { SKYLAKE, HASWELL, CORE2, ARCH, NONE };

static const char * const cpu_names[] = {
	[SKYLAKE] = "skylake", [HASWELL] = "haswell", [CORE2] = "core2",
	[ARCH] = "arch", [NONE] = "none",
};

struct lbr_msrs {
	struct lbr_entry slots[MAX_LBR_ENTRIES];
	u64 tos;
	u64 debugctl;
	/* LBR_SELECT or LBR_CTL. */
	u64 filter;
	/* To any but those last two. */
	unsigned int accesses;
};

static DEFINE_PER_CPU(struct lbr_msrs, lbr_msrs);
static enum lbr_cpu cpu;
static bool modelled;

static bool read_only_tos;
module_param(read_only_tos, bool, 0444);

static int cpu_set(const char *value, const struct kernel_param *kp)
{
	int index = sysfs_match_string(cpu_names, value);

	if (index < 0)
		return index;

	cpu = index;
	/* The driver tests this with alternatives, which have yet to be patched. */
	if (cpu == ARCH)
		setup_force_cpu_cap(X86_FEATURE_ARCH_LBR);
	return 0;
}

static int cpu_get(char *buffer, const struct kernel_param *kp)
{
	return scnprintf(buffer, PAGE_SIZE, "%s\n", cpu_names[modelled ? cpu : NONE]);
}

static const struct kernel_param_ops cpu_ops = {
	.set = cpu_set,
	.get = cpu_get,
};
module_param_cb(cpu, &cpu_ops, NULL, 0444);

static bool in_bank(u32 msr, u32 first)
{
	return first && msr - first < x86_pmu.lbr_nr;
}

/* Where an MSR's value is kept. An MSR that this CPU lacks is the driver's bug. */
static u64 *lbr_access(struct lbr_msrs *msrs, u32 msr)
{
	static u64 nowhere;

	if (msr == MSR_IA32_DEBUGCTLMSR)
		return &msrs->debugctl;
	if (cpu != CORE2 && msr == (cpu == ARCH ? MSR_ARCH_LBR_CTL : MSR_LBR_SELECT))
		return &msrs->filter;

	msrs->accesses++;
	if (cpu != ARCH && msr == MSR_LBR_TOS)
		return &msrs->tos;
	if (in_bank(msr, x86_pmu.lbr_from))
		return &msrs->slots[msr - x86_pmu.lbr_from].from;
	if (in_bank(msr, x86_pmu.lbr_to))
		return &msrs->slots[msr - x86_pmu.lbr_to].to;
	if (in_bank(msr, x86_pmu.lbr_info))
		return &msrs->slots[msr - x86_pmu.lbr_info].info;

	WARN_ONCE(1, "lbr_model: no MSR %#x\n", msr);
	return &nowhere;
}

u64 lbr_model_rdmsr(u32 msr)
{
	u64 value;

	if (modelled)
		return *lbr_access(raw_cpu_ptr(&lbr_msrs), msr);

	rdmsrq(msr, value);
	return value;
}

void lbr_model_wrmsr(u32 msr, u64 value)
{
	struct lbr_msrs *msrs = raw_cpu_ptr(&lbr_msrs);

	if (!modelled)
		return wrmsrq(msr, value);

	if (cpu == ARCH && msr == MSR_ARCH_LBR_DEPTH) {
		WARN_ON_ONCE(value != ARCH_DEPTH);
		msrs->accesses++;
		lbr_model_wipe();
	} else if (read_only_tos && msr == MSR_LBR_TOS) {
		msrs->accesses++;
	} else {
		*lbr_access(msrs, msr) = value;
	}
}

int lbr_model_wrmsr_safe(u32 msr, u64 value)
{
	if (!modelled)
		return wrmsrq_safe(msr, value);

	lbr_model_wrmsr(msr, value);
	return 0;
}

void lbr_model_cpuid(u32 leaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx)
{
	union cpuid28_eax ring = {
		.split = { .lbr_depth_mask = BIT(ARCH_DEPTH / 8 - 1), .lbr_deep_c_reset = 1 },
	};
	union cpuid28_ebx filters = {
		.split = { .lbr_cpl = 1, .lbr_filter = 1, .lbr_call_stack = 1 },
	};
	union cpuid28_ecx info = {
		.split = { .lbr_mispred = 1, .lbr_br_type = 1 },
	};

	if (!modelled || leaf != CPUID_ARCH_LBR)
		return cpuid(leaf, eax, ebx, ecx, edx);

	*eax = ring.full;
	*ebx = filters.full;
	*ecx = info.full;
	*edx = 0;
}

static bool lbr_records(struct lbr_msrs *msrs, u64 type)
{
	u64 ctl = ARCH_LBR_CTL_LBREN | CTL_USER | (type == TYPE_CALL ? CTL_CALL : CTL_RETURN);
	u64 select = SELECT_NO_USER | (type == TYPE_CALL ? SELECT_NO_CALL : SELECT_NO_RETURN);

	if (cpu == ARCH)
		return (msrs->filter & ctl) == ctl;
	return (msrs->debugctl & DEBUGCTLMSR_LBR) && !(msrs->filter & select);
}

static void lbr_push(struct lbr_msrs *msrs, u64 from, u64 to, u64 type)
{
	u64 mispredicted = from & BIT(4) ? LBR_INFO_MISPRED : 0;
	struct lbr_entry entry = { .from = from, .to = to, .info = mispredicted };

	if (x86_pmu.lbr_from_flags)
		entry.from |= mispredicted;

	if (cpu == ARCH) {
		entry.info |= type << LBR_INFO_BR_TYPE_OFFSET;
		memmove(msrs->slots + 1, msrs->slots, (ARCH_DEPTH - 1) * sizeof(entry));
		msrs->slots[0] = entry;
	} else {
		msrs->tos = (msrs->tos + 1) & (x86_pmu.lbr_nr - 1);
		msrs->slots[msrs->tos] = entry;
	}
}

static void lbr_pop(struct lbr_msrs *msrs)
{
	if (cpu == ARCH) {
		memmove(msrs->slots, msrs->slots + 1, (ARCH_DEPTH - 1) * sizeof(*msrs->slots));
		msrs->slots[ARCH_DEPTH - 1] = (struct lbr_entry){};
	} else {
		msrs->slots[msrs->tos & (x86_pmu.lbr_nr - 1)] = (struct lbr_entry){};
		msrs->tos = (msrs->tos - 1) & (x86_pmu.lbr_nr - 1);
	}
}

void lbr_model_call(unsigned long from, unsigned long to)
{
	struct lbr_msrs *msrs = this_cpu_ptr(&lbr_msrs);

	if (lbr_records(msrs, TYPE_CALL))
		lbr_push(msrs, from, to, TYPE_CALL);
}

void lbr_model_return(unsigned long from, unsigned long to)
{
	struct lbr_msrs *msrs = this_cpu_ptr(&lbr_msrs);

	if (!lbr_records(msrs, TYPE_RETURN))
		return;

	if (msrs->filter & (cpu == ARCH ? ARCH_LBR_CTL_STACK : SELECT_CALL_STACK))
		lbr_pop(msrs);
	else
		lbr_push(msrs, from, to, TYPE_RETURN);
}

/* The CPU judges a branch by where it goes, so it records an IRET for user mode alone too. */
void lbr_model_iret(unsigned long to)
{
#ifdef CONFIG_X86_64
	struct lbr_msrs *msrs = this_cpu_ptr(&lbr_msrs);

	if (cpu != ARCH && (msrs->debugctl & DEBUGCTLMSR_LBR) &&
	    !(msrs->filter & (SELECT_NO_USER | SELECT_NO_FAR)))
		lbr_push(msrs, (unsigned long)native_irq_return_iret, to, 0);
#endif
}

/* Returns whether there was anything to lose. */
bool lbr_model_wipe(void)
{
	struct lbr_msrs *msrs = raw_cpu_ptr(&lbr_msrs);
	bool held = memchr_inv(msrs->slots, 0, sizeof(msrs->slots));

	memset(msrs->slots, 0, sizeof(msrs->slots));
	msrs->tos = 0;
	return held;
}

unsigned int lbr_model_take_accesses(void)
{
	return this_cpu_xchg(lbr_msrs.accesses, 0);
}

/* What intel_pmu_init() does about the ring, for a CPU that it cannot find. */
bool __init lbr_model_init(void)
{
	if (cpu == NONE)
		return false;

	modelled = true;
	x86_pmu.lbr_reset = intel_pmu_lbr_reset_64;
	x86_pmu.lbr_read = intel_pmu_lbr_read_64;
	x86_pmu.lbr_save = intel_pmu_lbr_save;
	x86_pmu.lbr_restore = intel_pmu_lbr_restore;

	switch (cpu) {
	case SKYLAKE:
		x86_pmu.intel_cap.lbr_format = LBR_FORMAT_INFO;
		intel_pmu_lbr_init_skl();
		break;
	case HASWELL:
		x86_pmu.intel_cap.lbr_format = LBR_FORMAT_EIP_FLAGS2;
		intel_pmu_lbr_init_hsw();
		break;
	case CORE2:
		x86_pmu.intel_cap.lbr_format = LBR_FORMAT_EIP_FLAGS;
		intel_pmu_lbr_init_core();
		break;
	default:
		x86_pmu.intel_cap.lbr_format = 0x3f;
		intel_pmu_arch_lbr_init();
	}
	intel_pmu_lbr_init();
	pr_info("lbr_model: %u entries, modelled after %s\n", x86_pmu.lbr_nr, cpu_names[cpu]);
	return true;
}
