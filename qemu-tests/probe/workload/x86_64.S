/* SPDX-License-Identifier: MIT OR Apache-2.0 */
#include <asm/unistd.h>

#define USER32_CS	0x23
#define USER_CS		0x33

.macro plant
	.irp	reg, rbx, rbp, r12, r13, r14, r15
	push	%\reg
	.endr
	mov	%rsp, saved_sp
	mov	%rdi, %rsp
	.set	slot, 0
	.irp	reg, rax, rbx, rcx, rdx, rsi, rdi, rbp, flags, r8, r9, r10, r11, r12, r13, r14, r15
	.ifc	\reg, flags
	pushq	slot(%rsp)
	popfq
	.else
	mov	slot(%rsp), %\reg
	.endif
	.set	slot, slot + 8
	.endr
.endm

.macro unplant
	mov	saved_sp, %rsp
	.irp	reg, r15, r14, r13, r12, rbp, rbx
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
	syscall
.endm

.macro store
	mov	%edi, (%rdi)
.endm

.macro lose_stack
	mov	%rsi, %rsp
.endm

#include "windows.inc"

/* Jumps, because QEMU 7.2 wrongly faults on a far return in user mode. */
.macro to_32_bits
	ljmpl	*narrow_pointer
	.code32
.endm

.macro to_64_bits
	ljmp	$USER_CS, $2f
	.code64
2:
.endm

	window	narrow, hops, to_32_bits, to_64_bits

	.section .rodata
narrow_pointer:
	.long	narrow_start
	.word	USER32_CS

function _start
	call	serve

function sys
	mov	%rdi, %rax
	mov	%rsi, %rdi
	mov	%rdx, %rsi
	mov	%rcx, %rdx
	mov	%r8, %r10
	syscall
	ret

function clone_to
	mov	%rdx, %r9
	mov	$__NR_clone, %eax
	syscall
	test	%eax, %eax
	jz	1f
	ret
1:	and	$-16, %rsp
	call	*%r9

function count_down
1:	dec	%rdi
	jnz	1b
	ret

function return_from_signal
	mov	$__NR_rt_sigreturn, %eax
	syscall

#include "x86_vectors.inc"

function load_vectors
	move_vectors 1, %rdi, %rsi, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

function save_vectors
	move_vectors 0, %rdi, %rsi, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
