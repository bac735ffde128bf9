// SPDX-License-Identifier: MIT OR Apache-2.0
// Known call chains for the unwinder's tests. Each scene spins in a leaf of its own, NAME_leaf,
// so that a sample's innermost frame says which callers it must have.

#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

// A scene lasts this many sampling periods.
#define PERIODS 24
#define PERIOD_NS 2000000

// Never inlined, merged or cloned.
#define FRAME __attribute__((noipa))

// Work after a call, which keeps it from being a tail call.
#define STAY() (sink++)

#define LEAF(name)                                                                                 \
	static FRAME void name##_leaf(void)                                                        \
	{                                                                                          \
		for (int i = 0; i < 200000; i++)                                                   \
			sink++;                                                                    \
	}

static _Alignas(4096) volatile unsigned int sinks[1024];
#define sink sinks[0]

LEAF(chain)
LEAF(recursion)
LEAF(qsort)
LEAF(signal)
LEAF(siginfo)
LEAF(alloca)
LEAF(thread)
LEAF(context)
LEAF(child)
LEAF(noreturn)

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// A long pause of the whole guest, on a busy host, yields one sample and counts as one period.
static FRAME void play(void (*scene)(void))
{
	for (long long left = PERIODS * PERIOD_NS; left > 0;) {
		long long start = now();

		scene();
		long long spent = now() - start;

		left -= spent < PERIOD_NS ? spent : PERIOD_NS;
	}
}

static FRAME void inner(void)
{
	volatile char buffer[300];

	buffer[0] = 1;
	chain_leaf();
	sink += buffer[0];
}

__attribute__((always_inline)) static inline void inlined(void)
{
	inner();
	STAY();
}

static FRAME void middle(void)
{
	inlined();
	STAY();
}

static FRAME void outer(void)
{
	middle();
	STAY();
}

static FRAME void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		recursion_leaf();
	STAY();
}

static FRAME void recursion(void)
{
	recurse(20);
	STAY();
}

static FRAME int compare(const void *a, const void *b)
{
	qsort_leaf();
	return *(const int *)a - *(const int *)b;
}

static FRAME void sort(void)
{
	int numbers[] = { 3, 1, 4, 2 };

	qsort(numbers, 4, sizeof(*numbers), compare);
	STAY();
}

static FRAME void on_signal(int number)
{
	signal_leaf();
	sink += number;
}

static FRAME void on_siginfo(int number, siginfo_t *info, void *context)
{
	siginfo_leaf();
	sink += number + info->si_code + !context;
}

static FRAME void signals(void)
{
	kill(getpid(), SIGUSR1);
	kill(getpid(), SIGUSR2);
	STAY();
}

static FRAME void variable_frame(void)
{
	volatile char *buffer = alloca(16 + sink % 256);

	buffer[0] = 1;
	alloca_leaf();
	sink += buffer[0];
}

static FRAME void *thread(void *unused)
{
	play(thread_leaf);
	return unused;
}

static FRAME void coroutine(void)
{
	play(context_leaf);
	STAY();
}

static FRAME void run_coroutine(void)
{
	static ucontext_t own, other;
	static char stack[65536];

	getcontext(&other);
	other.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	other.uc_link = &own;
	makecontext(&other, coroutine, 0);
	swapcontext(&own, &other);
}

// A leaf in the vDSO, where there is one that tells the time.
static FRAME void read_clock(void)
{
	struct timespec time;

	for (int i = 0; i < 500; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
	STAY();
}

// Nearly all of this is spent in the kernel, so that some samples have its frames.
static FRAME void call_kernel(void)
{
	for (int i = 0; i < 500; i++)
		getppid();
	STAY();
}

#ifdef __ARM_FEATURE_SVE
LEAF(sve)

// The size of this frame depends on the vector length.
static FRAME void scalable_frame(void)
{
	volatile __SVUint32_t vector;

	__asm__ volatile("" : "=m"(vector));
	sve_leaf();
	STAY();
}

static FRAME void vector_lengths(void)
{
	for (int bytes = 16; bytes <= 64; bytes *= 2) {
		if (prctl(PR_SVE_SET_VL, bytes) != bytes)
			exit(1);
		play(scalable_frame);
	}
	STAY();
}
#endif

static __attribute__((noreturn)) FRAME void finish(void)
{
	play(noreturn_leaf);
	exit(0);
}

int main(void)
{
	struct sigaction plain = { .sa_handler = on_signal };
	struct sigaction with_info = { .sa_sigaction = on_siginfo, .sa_flags = SA_SIGINFO };
	pthread_t other;

	// QEMU 7.2 for s390x makes stores very slow in a page that once held code, until it is rewritten.
	for (int i = 0; i < 1024; i++)
		sinks[i] = 0;
	if (sigaction(SIGUSR1, &plain, NULL) || sigaction(SIGUSR2, &with_info, NULL))
		return 1;
	play(outer);
	play(recursion);
	play(sort);
	play(signals);
	play(signals);
	play(variable_frame);
	play(read_clock);
	play(call_kernel);
	run_coroutine();
	if (pthread_create(&other, NULL, thread, NULL) || pthread_join(other, NULL))
		return 1;
	if (fork() == 0) {
		// A sample cannot fault a page in, and after fork the child's stack may need that.
		for (char *byte = (char *)&other; byte < (char *)environ; byte++)
			sink += *(volatile char *)byte;
		play(child_leaf);
		_exit(0);
	}
	wait(NULL);
#ifdef __ARM_FEATURE_SVE
	vector_lengths();
#endif
	finish();
}
