// SPDX-License-Identifier: MIT OR Apache-2.0
// Stacks with unusual ends, for the single-stepping test.

#include "ends.h"

#define FUNCTION(name, body)                                                                       \
	__asm__(".text; .type " name ", @function; " name ": .cfi_startproc; " body                \
		"; .cfi_endproc; .size " name ", . - " name)

#ifdef __riscv

// The table says what gcc 14's does of a frame with one vector: CFA = sp + vlenb.
FUNCTION("vector_frame", "nop; .cfi_escape 0x0f, 7, 0x72, 0, 0x92, 0xa2, 0x38, 0, 0x22;"
			 "in_vector_frame: ret");

void _start(void)
{
	vector_frame();
	__builtin_trap();
}

#elif defined(LIBRARY)

__attribute__((noipa)) int before(void)
{
	return 0;
}

int entry_point(int (*function)(void))
{
	return function() + 1;
}

#else

// It keeps its frame's address below sp, as OpenSSL's SHA-2 code does: CFA = *(sp - 8) + 8.
FUNCTION("red_zone", "mov %rsp, %rax; sub $256, %rsp; mov %rax, -8(%rsp);"
		     ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8;"
		     "in_red_zone: mov -8(%rsp), %rsp; .cfi_def_cfa %rsp, 8; ret");

// This does what Go's signal handler does, at the instruction after a push.
FUNCTION("preempted", "push %rbx; lea 1f(%rip), %rax; push %rax; jmp runtime.asyncPreempt;"
		      "1: .cfi_def_cfa_offset 16; pop %rbx; .cfi_def_cfa_offset 8; ret");
FUNCTION("runtime.asyncPreempt", "ret");
__attribute__((used, section(".go.buildinfo"))) static const char go_mark[] = "Go";

static int in_library(void)
{
	return 0;
}

static void fiber(void)
{
}

int main(void)
{
	static char stack[8192];

	entry_point(in_library);
	red_zone();
	preempted();
	jump_fcontext(make_fcontext(stack + 4096, 4096, fiber), 0);
	return 1;
}

#endif
