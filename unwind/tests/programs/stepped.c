// SPDX-License-Identifier: MIT OR Apache-2.0
// The program of the single-stepping test: a function for each shape of frame, each run briefly.
// It needs no C library, so that it builds for instruction sets that Debian has none for.

#include <stdarg.h>

// Never inlined, merged or cloned.
#define FRAME __attribute__((noipa))
#define NORETURN __attribute__((noreturn, noipa))

static volatile long a, b, c, d, e, f, sink;
static volatile int *volatile nowhere;
static volatile double real = 1.5;

// Values that live across a call, in registers that the function must save.
#define KEEP(call)                                                                                 \
	do {                                                                                       \
		long p = a, q = b, r = c, s = d, t = e, u = f;                                     \
		call;                                                                              \
		a = p, b = q, c = r, d = s, e = t, f = u;                                          \
	} while (0)

static FRAME long leaf(long n)
{
	return sink += n;
}

// On MIPS, this is in the full-size instruction set whatever its callers are in.
#if defined(__mips16) || defined(__mips_micromips)
__attribute__((nocompression))
#elif defined(__thumb__)
__attribute__((target("arm")))
#endif
static FRAME long other_set(long (*function)(long))
{
	return function(1) + 1;
}

static FRAME long leaf_with_frame(long n)
{
	volatile long slots[5];

	slots[n & 3] = n;
	return slots[n & 3];
}

static FRAME long saves_few(long n)
{
	return leaf(n) + n;
}

static FRAME void saves_many(void)
{
	KEEP(saves_few(p));
}

static FRAME long tail_call(long n)
{
	KEEP(leaf(n));
	return saves_few(n);
}

static FRAME long indirect_tail_call(long (*function)(long), long n)
{
	leaf(n);
	return function(n);
}

// It makes its frame only on one path.
static FRAME long shrink_wrapped(long n)
{
	if (__builtin_expect(n == 0, 1))
		return sink;
	KEEP(leaf(n));
	return 1;
}

static FRAME long recursive(long n)
{
	if (n)
		sink += recursive(n - 1);
	return n;
}

#define LARGE(name, size)                                                                          \
	static FRAME void name(void)                                                               \
	{                                                                                          \
		volatile char buffer[size];                                                        \
												   \
		buffer[0] = 1;                                                                     \
		leaf(buffer[0]);                                                                   \
		buffer[size - 1] = 1;                                                              \
	}

LARGE(large_frame, 1500)
LARGE(larger_frame, 5000)
LARGE(largest_frame, 40000)

static FRAME void variable_frame(long n)
{
	volatile char *buffer = __builtin_alloca(n);

	buffer[0] = 1;
	saves_many();
	sink += buffer[0];
}

static FRAME void aligned_frame(void)
{
	_Alignas(64) volatile char buffer[64];

	buffer[0] = 1;
	leaf((long)buffer);
	sink += buffer[0];
}

static FRAME long variadic(int count, ...)
{
	va_list list;
	long sum = 0;

	va_start(list, count);
	while (count--)
		sum += leaf(va_arg(list, long));
	va_end(list);
	return sum;
}

static FRAME long many_arguments(long p, long q, long r, long s, long t, long u, long v, long w,
				 long x, long y)
{
	return leaf(p + q + r + s + t + u + v + w) + x + y;
}

struct triple {
	long x, y, z;
};

// On i386 it pops one of its arguments.
static FRAME struct triple returns_structure(long n)
{
	return (struct triple){ n, leaf(n), n };
}

// MIPS16 code cannot reach floating-point registers, so it calls and returns through stubs.
static FRAME double floating(double x, double y)
{
	leaf(1);
	return x * y;
}

#ifdef __mips16
__attribute__((nocompression))
#endif
static FRAME double calls_floating(double x)
{
	return floating(x, x) + x;
}

FRAME void uses_floating(void)
{
	double (*volatile pointer)(double) = calls_floating;

	real = calls_floating(real) + pointer(real);
}

#define CASES(n, last)                                                                             \
	do {                                                                                       \
		switch (n) {                                                                       \
		case 0:                                                                            \
			a = leaf(0);                                                               \
			break;                                                                     \
		case 1:                                                                            \
			b = 1;                                                                     \
			break;                                                                     \
		case 2:                                                                            \
			c = leaf(2);                                                               \
			break;                                                                     \
		case 3:                                                                            \
			d = 3;                                                                     \
			break;                                                                     \
		case 4:                                                                            \
			e = saves_few(4);                                                          \
			break;                                                                     \
		case 5:                                                                            \
			f = 5;                                                                     \
			break;                                                                     \
		case 6:                                                                            \
			sink = 6;                                                                  \
			break;                                                                     \
		case 7:                                                                            \
			last;                                                                      \
		}                                                                                  \
	} while (0)

// Only a jump through a table leads to its cases, and to its return.
static FRAME void interpreter(void)
{
	for (;;) {
		static volatile int next;

		CASES(next++ & 7, return);
	}
}

static NORETURN void leave(void)
{
	// This ends the program in the same way on every architecture.
	for (;;)
		*nowhere = 0;
}

static NORETURN void die(int count, ...)
{
	va_list list;

	va_start(list, count);
	leaf(va_arg(list, long));
	va_end(list);
	leave();
}

// What follows its first call is another path's code.
static FRAME long may_die(long n)
{
	if (n == 77)
		die(2, n, n);
	return n == 3 ? leaf(n) + 1 : n;
}

static NORETURN void never_returns(void)
{
	for (int n = 0;; n++) {
		leaf(n);
		CASES(n, die(1, a));
	}
}

// No call names it, it lies after a function that ends in a call, and it never returns.
static FRAME long called_by_pointer(long n)
{
	KEEP(leaf(n));
	never_returns();
}

int main(void)
{
	long (*volatile pointer)(long) = leaf_with_frame;

	pointer(1);
	other_set(saves_few);
	saves_many();
	tail_call(1);
	indirect_tail_call(leaf, 1);
	shrink_wrapped(0);
	shrink_wrapped(1);
	recursive(2);
	large_frame();
	larger_frame();
	largest_frame();
	variable_frame(40);
	aligned_frame();
	variadic(2, 1L, 2L);
	many_arguments(1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
	sink += returns_structure(1).y;
#ifndef __mips_micromips
	uses_floating();
#endif
	interpreter();
	may_die(1);
	may_die(3);
	pointer = called_by_pointer;
	return pointer(1) + 1;
}

#ifdef __mips__
__attribute__((nocompression))
#endif
__attribute__((used)) FRAME void _start(void)
{
	int (*volatile pointer)(void) = main;

	pointer();
	__builtin_trap();
}

// Arm's unwind tables name these.
__attribute__((used)) const char __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1;
