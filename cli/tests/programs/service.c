// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The program of docs/questions.md.
 *
 *   service wait   waits for a lock, in a sleep and on a pipe, and prints the nanoseconds of each
 *   service copy   calls memcpy and a function of its own with known arguments, in two threads
 *   service work   computes; with -DSLOW, parse takes four times as long
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int turns[2], answers[2];
static volatile unsigned long sink;
char buffer[2][4096];

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void pass(int to)
{
	if (write(to, "", 1) != 1)
		abort();
}

static void await(int from)
{
	char byte;

	if (read(from, &byte, 1) != 1)
		abort();
}

KEPT static void take_lock(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	sink++;
}

KEPT static void doze(void)
{
	for (int count = 0; count < 20; count++)
		usleep(1000);
}

KEPT static void read_answer(void)
{
	await(answers[0]);
	sink++;
}

static void *hold_lock(void *unused)
{
	for (int round = 0; round < 8; round++) {
		await(turns[0]);
		pthread_mutex_lock(&lock);
		pass(answers[1]);
		usleep(60000);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static void *wait_around(void *unused)
{
	void (*const steps[])(void) = { read_answer, take_lock, doze };
	long long start = now(), times[3] = { 0 };

	pthread_setname_np(pthread_self(), "worker");
	for (int round = 0; round < 8; round++) {
		for (int step = 0; step < 3; step++) {
			times[step] -= now();
			if (step == 0)
				pass(turns[1]);
			steps[step]();
			times[step] += now();
		}
	}
	printf("%d %lld %lld %lld %lld\n", gettid(), now() - start, times[0], times[1], times[2]);
	return unused;
}

KEPT static void *copy_header(size_t size)
{
	return (char *)memcpy(buffer[0], buffer[1], size) + 1;
}

KEPT static void *copy_body(size_t size)
{
	return (char *)memcpy(buffer[0], buffer[1], size) + 2;
}

/* Every ABI passes the last of these on the stack. */
KEPT long submit(long a, void *(*how)(size_t), char *where, long d, long e, long f, long g, long h,
		 long i, long j)
{
	sink += a + (how != NULL) + *where + d + e + f + g + h + i;
	return -j;
}

static void *copy(void *unused)
{
	for (int call = 0; call < 500; call++) {
		if (call % 10 < 7)
			copy_header(16);
		else
			copy_body(call % 10 < 9 ? 256 : 4096);
		submit(call, copy_body, buffer[1], 4, 5, 6, 7, 8, 9, call % 5 ? 10 : 2989);
	}
	return unused;
}

KEPT static void parse(unsigned long rounds)
{
	while (rounds--)
		sink += rounds; /* the hot line */
}

KEPT static void render(unsigned long rounds)
{
	while (rounds--)
		sink ^= rounds;
}

#ifndef SLOW
#define SLOW 0
#endif

int main(int count, char **words)
{
	const char *mode = count > 1 ? words[1] : "";
	int waits = !strcmp(mode, "wait");
	pthread_t thread;

	if (!strcmp(mode, "work")) {
		for (int round = 0; round < 100; round++) {
			parse(SLOW ? 4000000 : 1000000);
			render(200000);
		}
		return 0;
	}
	if (pipe(turns) || pipe(answers) ||
	    pthread_create(&thread, NULL, waits ? wait_around : copy, NULL))
		return 1;
	(waits ? hold_lock : copy)(NULL);
	return pthread_join(thread, NULL);
}
