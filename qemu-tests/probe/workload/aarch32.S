/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#include <asm/unistd.h>

	.syntax	unified
	.arm

.macro find_saved_sp
	ldr	r1, =saved_sp
.endm

.macro plant
	push	{r4-r11, lr}
	find_saved_sp
	str	sp, [r1]
	mov	sp, r0
	ldm	sp, {r0-r12, lr}
.endm

.macro unplant
	find_saved_sp
	ldr	sp, [r1]
	pop	{r4-r11, pc}
.endm

.macro hop
	b	1f
1:
.endm

.macro relax
.endm

.macro enter_kernel
	svc	#0
.endm

.macro store
	str	r0, [r0]
.endm

.macro lose_stack
	mov	sp, r1
.endm

#include "windows.inc"

function _start
	bl	serve

function sys
	push	{r7, lr}
	mov	r7, r0
	mov	r0, r1
	mov	r1, r2
	mov	r2, r3
	ldr	r3, [sp, #8]
	svc	#0
	pop	{r7, pc}

function clone_to
	push	{r7, lr}
	mov	r7, #__NR_clone
	svc	#0
	cmp	r0, #0
	popne	{r7, pc}
	bx	r2

function count_down
1:	subs	r0, r0, #1
	bne	1b
	bx	lr

/* The only set of vector registers is NEON's. */
	.fpu	neon

function load_vectors
	vldmia	r0!, {d0-d15}
	vldmia	r0, {d16-d31}
	bx	lr

function save_vectors
	vstmia	r0!, {d0-d15}
	vstmia	r0, {d16-d31}
	bx	lr
