// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prints the nanoseconds that the stock backend takes for a dump of the mask in
 * argv[1]: the best of several runs. The loop is kinder to it than the perf
 * core's, with a one-instruction bit scan and an inlined store.
 */
#include <stdlib.h>

#define RING_WORDS	512
#define DUMPS		200000
#define RUNS		25

struct machine machine;
struct x86_perf_regs user;
u64 ring[RING_WORDS];
static unsigned int position;

static void put(u64 word)
{
	ring[position++] = word;
	if (position == RING_WORDS)
		position = 0;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	u64 mask = strtoull(argv[1], NULL, 0), rest;
	double best = 1e18, start;
	int run, i;

	for (run = 0; run < RUNS; run++) {
		start = now();
		for (i = 0; i < DUMPS; i++) {
			put(PERF_SAMPLE_REGS_ABI_64);
			for (rest = mask; rest; rest &= rest - 1)
				put(perf_reg_value(&user.regs, __builtin_ctzll(rest)));
		}
		start = now() - start;
		best = start < best ? start : best;
	}
	printf("%f\n", best / DUMPS);
	return 0;
}
