/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * A program for x86-64 and i386 that makes exactly the calls and returns it is
 * told to. It reads scripts from the probe: src/cases/lbr/script.rs writes
 * them. A step is the address of its handler, then five operands, and handlers
 * are reached by jumps, which a call stack does not record.
 *
 * For the sake of the LBR model, the code fits in one page, and no call, return
 * or NOP directly follows a system call.
 */
#include <asm/unistd.h>

#ifdef __x86_64__
#define WORD		8
#define R(name)		%r##name
#define ARG1		%rdi
#define ARG2		%rsi
#define ARG4		%r10
#define ENTER_KERNEL	syscall
#else
#define WORD		4
#define R(name)		%e##name
#define ARG1		%ebx
#define ARG2		%ecx
#define ARG4		%esi
#define ENTER_KERNEL	int $0x80
#endif
#define ARG3		R(dx)

#define OPERAND(n)	((n) * WORD)(R(bp))
#define STEP_BYTES	(6 * WORD)
#define SCRIPT_BYTES	4096
#define SITES		128
#define TRAP_FLAG	0x100

.macro next
	add	$STEP_BYTES, R(bp)
	jmp	*(R(bp))
.endm

.macro transfer call, file, buffer, size
	mov	$\call, %eax
	mov	$\file, ARG1
	mov	$\buffer, ARG2
	mov	$\size, ARG3
	ENTER_KERNEL
	cmp	ARG3, R(ax)
	jne	quit
.endm

	.text
	.balign	4096

/* Each site calls 10 bytes ahead. The callee, and its return, go on with the script. */
sites:
	.rept	SITES
	call	1f
	{disp32} jmp advance
1:	{disp32} jmp advance
	int3
	.endr

advance:
	next

/* Reports, then runs the next script. */
	.globl	_start
_start:
do_end:
	transfer __NR_write, 1, hello, (hello_end - hello)
	transfer __NR_read, 0, script, SCRIPT_BYTES
	mov	ARG2, R(bp)
	jmp	*(R(bp))

do_return:
	ret

/* Operands: what bx holds while it spins, and how many turns. */
do_mark:
	mov	OPERAND(1), R(bx)
	mov	OPERAND(2), R(cx)
spin_start:
	nop
	dec	R(cx)
	jnz	spin_start
spin_end:
	next

/* Operands: the number and four arguments. An error becomes the exit status. */
do_syscall:
	mov	OPERAND(1), R(ax)
	mov	OPERAND(2), ARG1
	mov	OPERAND(3), ARG2
	mov	OPERAND(4), ARG3
	mov	OPERAND(5), ARG4
	ENTER_KERNEL
	test	R(ax), R(ax)
	js	quit
	next

/* Operand: the step to go on with, unless the last system call returned 0. */
do_branch:
	test	R(ax), R(ax)
	jz	advance
	jmp	go_to

/* Operands: the first step of a loop, and how often to run it. */
do_repeat:
	decl	OPERAND(2)
	jz	advance
go_to:
	mov	OPERAND(1), R(bp)
	jmp	*(R(bp))

do_trap:
	pushf
	orl	$TRAP_FLAG, (R(sp))
	popf
	next

quit:
	neg	R(ax)
	mov	R(ax), ARG1
	mov	$__NR_exit_group, %eax
	ENTER_KERNEL

	.section .rodata
hello:
	.dc.a	script, thread_stack, sites, spin_start, spin_end
	.dc.a	do_end, do_return, do_mark, do_syscall, do_branch, do_repeat, do_trap
hello_end:

	.bss
	.balign	16
script:
	.skip	SCRIPT_BYTES
	.skip	4096
thread_stack:

	.section .note.GNU-stack, "", @progbits
