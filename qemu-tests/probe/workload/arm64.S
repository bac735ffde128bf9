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
