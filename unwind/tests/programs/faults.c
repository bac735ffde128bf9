// SPDX-License-Identifier: MIT OR Apache-2.0
// Most of the time goes to one function, and most of the page faults to another.

#include <stddef.h>
#include <sys/mman.h>

#define FRAME __attribute__((noipa))
#define PAGE 4096

static volatile unsigned int sink;

static inline __attribute__((always_inline)) void touch(size_t pages, int work)
{
	volatile char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, pages * PAGE, MADV_NOHUGEPAGE);
	for (size_t page = 0; page < pages; page++) {
		memory[page * PAGE] = 1;
		for (int i = 0; i < work; i++)
			sink++;
	}
	munmap((void *)memory, pages * PAGE);
}

static FRAME void slow(void)
{
	touch(100, 500000);
}

static FRAME void fast(void)
{
	touch(1000, 0);
}

static FRAME void recurse(int depth)
{
	fast();
	if (depth > 1)
		recurse(depth - 1);
	sink++;
}

int main(void)
{
	slow();
	recurse(10);
	return 0;
}
