// SPDX-License-Identifier: MIT OR Apache-2.0
// The program of the committed recordings: _start, outer, middle, inner, leaf, and no C library.

// Never inlined, merged or cloned.
#define FRAME __attribute__((noipa))

static volatile unsigned int sink;

static FRAME void leaf(void)
{
	for (int i = 0; i < 6000000; i++)
		sink++;
}

static FRAME void inner(void)
{
#ifdef __ARM_FEATURE_SVE
	// A frame whose size depends on the vector length.
	volatile __SVUint32_t vector;

	__asm__ volatile("" : "=m"(vector));
#endif
	volatile char buffer[40];

	buffer[0] = 1;
	leaf();
	sink += buffer[0];
}

__attribute__((always_inline)) static inline void inlined(void)
{
	inner();
	sink++;
}

static FRAME void middle(void)
{
	inlined();
	sink++;
}

// A frame that only its frame pointer can find.
static FRAME void outer(void)
{
	volatile char *buffer = __builtin_alloca(16 + sink);

	buffer[0] = 1;
	middle();
	sink += buffer[0];
}

// A trap ends the program in the same way on every architecture.
void _start(void)
{
	outer();
	__builtin_trap();
}
