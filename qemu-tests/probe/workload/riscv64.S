/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* gp is planted like any other register, so riscv64.flags keeps the linker from using it. */
#include <asm/unistd.h>

#define SAVED		1, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
#define SAVED_BYTES	112

.macro each op, numbers:vararg
	.set	slot, 0
	.irp	n, \numbers
	\op	x\n, slot(sp)
	.set	slot, slot + 8
	.endr
.endm

.macro plant
	addi	sp, sp, -SAVED_BYTES
	each	sd, SAVED
	sd	sp, saved_sp, t0
	mv	sp, a0
	each	ld, 1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, \
		18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
.endm

.macro unplant
	lla	t0, saved_sp
	ld	sp, 0(t0)
	each	ld, SAVED
	addi	sp, sp, SAVED_BYTES
	ret
.endm

.macro hop
	j	1f
1:
.endm

.macro relax
.endm

.macro enter_kernel
	ecall
.endm

.macro store
	sw	a0, 0(a0)
.endm

.macro lose_stack
	mv	sp, a1
.endm

#include "windows.inc"

function _start
	call	serve

function sys
	mv	a7, a0
	mv	a0, a1
	mv	a1, a2
	mv	a2, a3
	mv	a3, a4
	ecall
	ret

function clone_to
	li	a7, __NR_clone
	ecall
	beqz	a0, 1f
	ret
1:	jr	a2

function count_down
1:	addi	a0, a0, -1
	bnez	a0, 1b
	ret

/*
 * The only set of vector registers is V's. The second routine uses the vl and the vtype that the
 * first has set, so it shows a change in those too.
 */
	.option	arch, +v

.macro move_vectors op
	csrr	t0, vlenb
	slli	t0, t0, 3
	.irp	n, 0, 8, 16, 24
	\op	v\n, (a0)
	add	a0, a0, t0
	.endr
	ret
.endm

function load_vectors
	vsetvli	t0, x0, e16, m8, ta, ma
	move_vectors vle16.v

function save_vectors
	move_vectors vse16.v
