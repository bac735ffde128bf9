/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* SVE loops with known trip counts. Tests put a breakpoint on each label that starts with at_. */
#include <asm/unistd.h>

#define PR_SVE_SET_VL	50
#define PR_SME_SET_VL	63

	.arch	armv9-a+sme

.macro function name
	.globl	\name
	.type	\name, %function
\name:
.endm

.macro set_length option, bytes
	mov	x0, #\option
	mov	x1, #\bytes
	mov	x8, #__NR_prctl
	svc	#0
.endm

/* Goes through count elements, and has its instruction at the label at_NAME. */
.macro loop name, count, predicate, size, step, instruction:vararg
function \name
	mov	x0, #0
	mov	x1, #\count
	adr	x2, _start
	whilelo	\predicate\().\size, x0, x1
at_\name:
	\instruction
	\step	x0
	whilelo	\predicate\().\size, x0, x1
	b.first	at_\name
	ret
	.size	\name, . - \name
.endm

	.text
function _start
	set_length PR_SVE_SET_VL, 64
	bl	floats
	bl	whole
	bl	prefetches
	set_length PR_SVE_SET_VL, 32
	bl	widened
	set_length PR_SME_SET_VL, 128
	smstart	sm
	bl	streaming
	smstop	sm
	mov	x0, #0
	mov	x8, #__NR_exit
	svc	#0
	.size	_start, . - _start

	/* 100 of 7 times 16 lanes. */
	loop	floats, 100, p3, s, incw, fmla z0.s, p3/m, z1.s, z2.s
	/* 9 of 3 times 4. The lanes have 8 bytes, although each loads 1. */
	loop	widened, 9, p1, d, incd, ld1b {z0.d}, p1/z, [x2, x0]
	/* 160 of 2 times 128. */
	loop	streaming, 160, p7, b, incb, add z0.b, p7/m, z0.b, z1.b
	loop	whole, 20, p0, s, incw, add z0.s, z1.s, z2.s
	loop	prefetches, 20, p0, s, incw, prfw pldl1keep, p0, [x2]
