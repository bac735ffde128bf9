/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#include <asm/unistd.h>

/* The row's selectors all name the flat data segment, so they can stay loaded. */
.macro plant
	.irp	reg, ebx, esi, edi, ebp
	push	%\reg
	.endr
	mov	%esp, saved_sp
	mov	20(%esp), %esp
	.set	slot, 0
	.irp	reg, eax, ebx, ecx, edx, esi, edi, ebp, flags, ds, es, fs
	.ifc	\reg, flags
	pushl	slot(%esp)
	popfl
	.else
	mov	slot(%esp), %\reg
	.endif
	.set	slot, slot + 4
	.endr
.endm

.macro unplant
	mov	saved_sp, %esp
	.irp	reg, ebp, edi, esi, ebx
	pop	%\reg
	.endr
	ret
.endm

.macro hop
	jmp	1f
1:
.endm

.macro relax
	pause
.endm

.macro enter_kernel
	int	$0x80
.endm

.macro store
	mov	%ebx, (%ebx)
.endm

.macro lose_stack
	mov	%ecx, %esp
.endm

#include "windows.inc"

function _start
	call	serve

function sys
	push	%ebx
	push	%esi
	mov	12(%esp), %eax
	mov	16(%esp), %ebx
	mov	20(%esp), %ecx
	mov	24(%esp), %edx
	mov	28(%esp), %esi
	int	$0x80
	pop	%esi
	pop	%ebx
	ret

function clone_to
	push	%ebx
	mov	8(%esp), %ebx
	mov	12(%esp), %ecx
	mov	16(%esp), %edx
	mov	$__NR_clone, %eax
	int	$0x80
	test	%eax, %eax
	jz	1f
	pop	%ebx
	ret
1:	call	*%edx

function count_down
	mov	4(%esp), %eax
1:	dec	%eax
	jnz	1b
	ret

#include "x86_vectors.inc"

function load_vectors
	mov	4(%esp), %eax
	mov	8(%esp), %edx
	move_vectors 1, %eax, %edx, 0, 1, 2, 3, 4, 5, 6, 7

function save_vectors
	mov	4(%esp), %eax
	mov	8(%esp), %edx
	move_vectors 0, %eax, %edx, 0, 1, 2, 3, 4, 5, 6, 7
