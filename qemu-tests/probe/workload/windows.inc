/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The routines in which every register has a known value. Each takes a row,
 * points sp at it and loads the other registers from it, lowest perf number
 * first. So sp tells which row a sample saw, and a stack copy is that row.
 *
 * An architecture's file includes this one after it has defined these macros:
 *
 *   plant		save the caller's state and load the row
 *   unplant		restore that state and return
 *   hop		take a branch, and go on
 *   relax		leave QEMU's translated code, if plant does so too
 *   enter_kernel	make the system call that the row describes
 *   store		write to the address in a system call's first argument
 *   lose_stack		copy a system call's second argument to sp
 *
 * It also defines _start, which calls serve(); sys(), which makes a system call
 * and returns a negative errno on failure; clone_to(), which is that for clone,
 * but whose child calls a function that does not return; and count_down(), a
 * loop of two instructions.
 */

.macro function name
	.text
	.balign	8
	.globl	\name
	.type	\name, %function
\name:
.endm

.macro window name, body, before, after
function plant_\name
	plant
	\before
	.globl	\name\()_start, \name\()_end
\name\()_start:
	\body
\name\()_end:
	\after
	unplant
.endm

/*
 * No register is free to count a loop. Branches, unlike nops, also give QEMU
 * places at which to take an interrupt. But one that comes from another host
 * core is mostly taken where QEMU next leaves its translated code anyway, so
 * there must be more such places here than in the rest of a round.
 */
.macro hops
	.rept	8
	relax
	.rept	32
	hop
	.endr
	.endr
.endm

	window	spin, hops
	window	syscall, enter_kernel
	window	store, store
	window	stray, store, lose_stack

	.local	saved_sp
	.comm	saved_sp, 8, 8

	.section .note.GNU-stack, "", %progbits
