// SPDX-License-Identifier: GPL-2.0-only
/* The state of the vector unit, and the stores. They change nothing that the task can see. */
#include <asm/vector.h>

#include "helpers.h"

/* T-Head's early version of the extension cannot store a register without changing vl. */
unsigned long perf_regs_helper_vector_length(void)
{
	return has_vector() && !has_xtheadvector() ? riscv_v_vsize / 32 : 0;
}

bool perf_regs_helper_vectors_are_used(void)
{
	return riscv_v_vstate_query(task_pt_regs(current));
}

const void *perf_regs_helper_saved_vectors(void)
{
	return test_thread_flag(TIF_RISCV_V_DEFER_RESTORE) ? current->thread.vstate.datap : NULL;
}

/*
 * Entry to the kernel has turned the unit off. A store of a whole register needs
 * neither vl nor vtype, but it starts at vstart, and clears that.
 */
void perf_regs_helper_store_vectors(unsigned long mask, void *to, unsigned long stride)
{
	unsigned long status = csr_read_set(CSR_SSTATUS, SR_VS);
	unsigned long start = csr_swap(CSR_VSTART, 0);

	asm volatile(".option push\n"
		     ".option arch, +zve32x\n"
		     ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
		     "	slli	t0, %[mask], 63 - \\n\n"
		     "	bgez	t0, 1f\n"
		     "	vs1r.v	v\\n, (%[to])\n"
		     "	add	%[to], %[to], %[stride]\n"
		     "1:\n"
		     ".endr\n"
		     ".option pop\n"
		     : [to] "+&r" (to) : [mask] "r" (mask), [stride] "r" (stride) : "t0", "memory");

	csr_write(CSR_VSTART, start);
	csr_clear(CSR_SSTATUS, SR_VS & ~status);
}
