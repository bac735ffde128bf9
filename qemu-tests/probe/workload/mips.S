/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* o32, n32 and n64. Every symbol is below 2 GiB, so %hi and %lo reach it. */
#include <asm/unistd.h>

#if _MIPS_SIM == _ABIO32
#define BYTES	4
#define LOAD	lw
#define SAVE	sw
#define ADD	addiu
#else
#define BYTES	8
#define LOAD	ld
#define SAVE	sd
#define ADD	daddiu
#endif

#define SAVED		16, 17, 18, 19, 20, 21, 22, 23, 28, 30, 31
#define SAVED_BYTES	96

	.set	noreorder
	.set	noat

.macro each op, numbers:vararg
	.set	slot, 0
	.irp	n, \numbers
	\op	$\n, slot($sp)
	.set	slot, slot + BYTES
	.endr
.endm

.macro plant
	ADD	$sp, $sp, -SAVED_BYTES
	each	SAVE, SAVED
	lui	$2, %hi(saved_sp)
	SAVE	$sp, %lo(saved_sp)($2)
	move	$sp, $4
	each	LOAD, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, \
		16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 28, 30, 31
.endm

.macro unplant
	lui	$2, %hi(saved_sp)
	LOAD	$sp, %lo(saved_sp)($2)
	each	LOAD, SAVED
	jr	$31
	 ADD	$sp, $sp, SAVED_BYTES
.endm

.macro hop
	b	1f
	 nop
1:
.endm

.macro relax
.endm

.macro enter_kernel
	syscall
.endm

.macro store
	sw	$4, 0($4)
.endm

.macro lose_stack
	move	$sp, $5
.endm

#include "windows.inc"

function _start
	jal	serve
	 ADD	$sp, $sp, -32

function sys
	move	$2, $4
	move	$4, $5
	move	$5, $6
	move	$6, $7
#if _MIPS_SIM == _ABIO32
	lw	$7, 16($sp)
#else
	move	$7, $8
#endif
	syscall
	beqz	$7, 1f
	 nop
	negu	$2, $2
1:	jr	$31
	 nop

function clone_to
	li	$2, __NR_clone
	syscall
	bnez	$7, 1f
	 nop
	bnez	$2, 2f
	 nop
	jr	$6
	 ADD	$sp, $sp, -32
1:	negu	$2, $2
2:	jr	$31
	 nop

function count_down
1:	bnez	$4, 1b
	 ADD	$4, $4, -1
	jr	$31
	 nop
