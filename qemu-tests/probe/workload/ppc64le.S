/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#include <asm/unistd.h>

/* The smallest frame, and above it the registers that a caller wants back. */
#define FRAME		32
#define SAVED		2, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
#define SAVED_BYTES	(FRAME + 160)
/* In the caller's frame. */
#define CR_SLOT		8
#define LR_SLOT		16
/* In a row, after the 31 general registers. */
#define SPECIALS	248

	.abiversion 2

.macro each op, first, numbers:vararg
	.set	slot, \first
	.irp	n, \numbers
	\op	\n, slot(1)
	.set	slot, slot + 8
	.endr
.endm

.macro plant
	mflr	0
	std	0, LR_SLOT(1)
	mfcr	0
	stw	0, CR_SLOT(1)
	stdu	1, -SAVED_BYTES(1)
	each	std, FRAME, SAVED
	lis	4, saved_sp@ha
	std	1, saved_sp@l(4)
	mr	1, 3
	each	ld, SPECIALS, 3, 4, 5, 6
	mtctr	3
	mtlr	4
	mtxer	5
	mtcr	6
	each	ld, 0, 0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, \
		17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
.endm

.macro unplant
	lis	4, saved_sp@ha
	ld	1, saved_sp@l(4)
	each	ld, FRAME, SAVED
	addi	1, 1, SAVED_BYTES
	lwz	0, CR_SLOT(1)
	mtcr	0
	ld	0, LR_SLOT(1)
	mtlr	0
	blr
.endm

.macro hop
	b	1f
1:
.endm

.macro relax
.endm

.macro enter_kernel
	sc
.endm

.macro store
	stw	3, 0(3)
.endm

.macro lose_stack
	mr	1, 4
.endm

#include "windows.inc"

function _start
	lis	2, .TOC.@ha
	addi	2, 2, .TOC.@l
	stdu	1, -FRAME(1)
	bl	serve
	nop

/* A call that fails sets the summary overflow bit, and returns a positive errno. */
function sys
	mr	0, 3
	mr	3, 4
	mr	4, 5
	mr	5, 6
	mr	6, 7
	sc
	bnslr
	neg	3, 3
	blr

/* A system call keeps only the registers that a function would, and r13 is otherwise unused. */
function clone_to
	mr	13, 5
	li	0, __NR_clone
	sc
	bso	1f
	cmpdi	3, 0
	bnelr
	stdu	1, -FRAME(1)
	mr	12, 13
	mtctr	12
	bctr
1:	neg	3, 3
	blr

function count_down
1:	addic.	3, 3, -1
	bne	1b
	blr
