/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Each floating-point register is planted with the value of the general register
 * of its number. s390x.flags keeps the C code from using them.
 */
#include <asm/unistd.h>

/* A caller leaves this much at its sp, and r6 is saved at this offset there. */
#define SAVE_AREA	160
#define R6_SLOT		48

.macro plant
	stmg	%r6, %r15, R6_SLOT(%r15)
	stgrl	%r15, saved_sp
	lgr	%r15, %r2
	lmg	%r0, %r14, 0(%r15)
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	ldgr	%f\n, %r\n
	.endr
.endm

/* The task dies if a sample has disturbed them. Only r2 and sp change in a window. */
.macro unplant
	.irp	n, 0, 1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
	lgdr	%r2, %f\n
	cgrtne	%r2, %r\n
	.endr
	lgrl	%r15, saved_sp
	lmg	%r6, %r15, R6_SLOT(%r15)
	br	%r14
.endm

/* QEMU makes a nop of a branch to the next instruction, and takes no interrupt there. */
.macro hop
	j	1f
	nopr
1:
.endm

.macro relax
.endm

.macro enter_kernel
	svc	0
.endm

.macro store
	st	%r2, 0(%r2)
.endm

.macro lose_stack
	lgr	%r15, %r3
.endm

#include "windows.inc"

function _start
	aghi	%r15, -SAVE_AREA
	brasl	%r14, serve

/* clone takes the stack first and the flags second, unlike on other architectures. */
function sys
	lgr	%r1, %r2
	lgr	%r2, %r3
	cgije	%r1, __NR_clone, 1f
	lgr	%r3, %r4
	lgr	%r4, %r5
	lgr	%r5, %r6
	svc	0
	br	%r14
1:	lgr	%r2, %r4
	svc	0
	br	%r14

function clone_to
	lgr	%r1, %r2
	lgr	%r2, %r3
	lgr	%r3, %r1
	svc	__NR_clone
	ltgr	%r2, %r2
	bner	%r14
	aghi	%r15, -SAVE_AREA
	br	%r4

function count_down
1:	aghi	%r2, -1
	jne	1b
	br	%r14
