/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The vector registers of both x86 ABIs. Set 0 is XMM, and set 1 is YMM. */

.macro move_vector is_load, op, register, memory
	.if	\is_load
	\op	\memory, \register
	.else
	\op	\register, \memory
	.endif
.endm

.macro move_vectors is_load, row, set, numbers:vararg
	test	\set, \set
	jnz	1f
	.irp	n, \numbers
	move_vector \is_load, movdqu, %xmm\n, 16*\n(\row)
	.endr
	ret
1:
	.irp	n, \numbers
	move_vector \is_load, vmovdqu, %ymm\n, 32*\n(\row)
	.endr
	ret
.endm
