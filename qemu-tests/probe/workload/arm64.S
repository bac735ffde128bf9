/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#include <asm/unistd.h>

#define SAVED_BYTES	96

.macro each op, first, last
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, \
		16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
	.if	\n >= \first && \n <= \last
	\op	x\n, [sp, #(\n - \first) * 8]
	.endif
	.endr
.endm

.macro plant
	sub	sp, sp, #SAVED_BYTES
	each	str, 19, 30
	mov	x1, sp
	adrp	x2, saved_sp
	str	x1, [x2, #:lo12:saved_sp]
	mov	sp, x0
	each	ldr, 0, 30
.endm

.macro unplant
	adrp	x2, saved_sp
	ldr	x1, [x2, #:lo12:saved_sp]
	mov	sp, x1
	each	ldr, 19, 30
	add	sp, sp, #SAVED_BYTES
	ret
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
	str	w0, [x0]
.endm

.macro lose_stack
	mov	sp, x1
.endm

#include "windows.inc"

function _start
	bl	serve

function sys
	mov	x8, x0
	mov	x0, x1
	mov	x1, x2
	mov	x2, x3
	mov	x3, x4
	svc	#0
	ret

function clone_to
	mov	x8, #__NR_clone
	svc	#0
	cbz	x0, 1f
	ret
1:	br	x2

function count_down
1:	subs	x0, x0, #1
	b.ne	1b
	ret

/* The sets of vector registers. Entering streaming mode clears FFR, and there it stays 0. */
#define NEON		0
#define SVE		1
#define STREAMING	2

	.arch	armv9-a+sme

.macro each_vector op, kind, count, unit:vararg
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, \
		16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	.if	\n < \count
	\op	\kind\n, [x0, #\n \unit]
	.endif
	.endr
.endm

function load_vectors
	cmp	x1, #SVE
	b.hs	1f
	each_vector ldr, q, 32, * 16
	ret
1:	b.eq	2f
	smstart	sm
2:	each_vector ldr, z, 32, * 1, mul vl
	addvl	x0, x0, #16
	addvl	x0, x0, #16
	b.ne	3f
	ldr	p0, [x0, #16, mul vl]
	wrffr	p0.b
3:	each_vector ldr, p, 16, * 1, mul vl
	ret

function save_vectors
	cmp	x1, #SVE
	b.hs	1f
	each_vector str, q, 32, * 16
	ret
1:	each_vector str, z, 32, * 1, mul vl
	addvl	x0, x0, #16
	addvl	x0, x0, #16
	each_vector str, p, 16, * 1, mul vl
	b.ne	2f
	rdffr	p0.b
	str	p0, [x0, #16, mul vl]
	ret
2:	smstop	sm
	ret
