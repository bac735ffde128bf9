// SPDX-License-Identifier: MIT OR Apache-2.0
// What the benchmark of recording records.
//   work time ROUNDS   Times two lengths of work with 1 to 2 KiB of stack.
//   work scale COUNT COMMAND...  Runs it with the time of that many instructions for "PERIOD".
//   work threads COUNT Runs that many threads, then prints its parent's status.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static volatile unsigned long sink;
static pthread_barrier_t barrier;

static long long now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Its frames and their contents differ from one sample to the next.
static FRAME unsigned long branch(int depth, unsigned long seed)
{
	if (!depth) {
		for (int turn = 0; turn < 8; turn++)
			seed = seed * 69069 + (seed >> 7);
		return seed;
	}
	seed ^= branch(depth - 1, seed + 1);
	return seed + branch(depth > 1 && seed & 1 ? depth - 2 : depth - 1, seed);
}

// Its frames stay, as a program's outer ones do.
static FRAME void descend(int depth, int rounds)
{
	volatile char locals[96];

	for (size_t at = 0; at < sizeof(locals); at++)
		locals[at] = 'a' + at % 26;
	if (depth)
		descend(depth - 1, rounds);
	else
		while (rounds--)
			sink += branch(10, rounds);
	sink += locals[0];
}

// The nanoseconds of 10 million instructions.
static long long time_known(void)
{
	long long start = now(CLOCK_MONOTONIC);

	for (int turn = 0; turn < 10000; turn++)
		asm volatile(".rept 997\nnop\n.endr");
	return now(CLOCK_MONOTONIC) - start;
}

// Malta's clock has another speed in each boot.
static int run_scaled(long long instructions, char **command)
{
	char period[24];

	snprintf(period, sizeof(period), "%lld", instructions * time_known() / 10000000);
	for (char **word = command; *word; word++)
		if (!strcmp(*word, "PERIOD"))
			*word = period;
	// A guest has no room for the last run's file as well.
	unlink("/tmp/samples");
	return execvp(command[0], command);
}

// Prints the machine's nanoseconds and its own, for each length.
static int time_work(int rounds)
{
	long long start, own;

	for (int length = 1; length <= 3; length += 2) {
		start = now(CLOCK_MONOTONIC);
		own = now(CLOCK_THREAD_CPUTIME_ID);
		descend(8, length * rounds);
		printf(" %lld %lld", now(CLOCK_MONOTONIC) - start, now(CLOCK_THREAD_CPUTIME_ID) - own);
	}
	return 0;
}

static void *thread(void *unused)
{
	pthread_barrier_wait(&barrier);
	while (now(CLOCK_THREAD_CPUTIME_ID) < 4000000)
		descend(8, 10);
	pthread_barrier_wait(&barrier);
	return unused;
}

int main(int argc, char **argv)
{
	int count = argc == 3 ? atoi(argv[2]) : 0;
	char command[64];
	pthread_t unused;

	if (argc > 3 && !strcmp(argv[1], "scale"))
		return run_scaled(atoi(argv[2]), argv + 3);
	if (!strcmp(argv[1], "time"))
		return time_work(count);
	pthread_barrier_init(&barrier, NULL, count + 1);
	while (count--)
		if (pthread_create(&unused, NULL, thread, NULL))
			return 1;
	thread(NULL);
	snprintf(command, sizeof(command), "cat /proc/%d/status", getppid());
	return system(command);
}
