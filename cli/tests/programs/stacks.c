// SPDX-License-Identifier: MIT OR Apache-2.0
// Takes one page fault on each kind of stack, in a function of its own: NAME_leaf. The argument is
// the value to give perf_regs.stack, after one of the threads has started.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define STACK_BYTES 32768

// Never inlined, merged or cloned.
#define FRAME __attribute__((noipa))

// NAME() calls its leaf, and works after the call so that it is no tail call.
#define SCENE(name)                                                                                \
	static FRAME void name##_leaf(volatile char *page)                                         \
	{                                                                                          \
		*page = 1;                                                                         \
	}                                                                                          \
	static FRAME void name(void)                                                               \
	{                                                                                          \
		name##_leaf(fresh_memory(1));                                                      \
		sink++;                                                                            \
	}

static volatile unsigned int sink;
static pthread_barrier_t parameter_is_set;
static void (*on_signal)(void);

static void must(int holds)
{
	if (!holds)
		abort();
}

static char *fresh_memory(size_t bytes)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

SCENE(main_thread)
SCENE(old_thread)
SCENE(new_thread)
SCENE(cloned)
SCENE(forked)
SCENE(vforked)
SCENE(handler)
SCENE(far_handler)
SCENE(near_handler)
SCENE(distant_handler)
SCENE(far_coroutine)
SCENE(near_coroutine)
SCENE(deep)

static void set_parameter(const char *value)
{
	int file = open("/sys/module/perf_regs/parameters/stack", O_WRONLY);

	must(write(file, value, strlen(value)) > 0);
	close(file);
}

static FRAME void *wait_for_parameter(void *unused)
{
	pthread_barrier_wait(&parameter_is_set);
	old_thread();
	return unused;
}

static FRAME void *start_children(void *unused)
{
	new_thread();
	if (!fork()) {
		forked();
		_exit(0);
	}
	must(wait(NULL) > 0);
	if (!vfork()) {
		vforked();
		_exit(0);
	}
	must(wait(NULL) > 0);
	return unused;
}

static FRAME int start_clone(void *unused)
{
	cloned();
	return unused != NULL;
}

static FRAME void handle(int signal)
{
	on_signal();
	sink += signal;
}

// Without `stack`, the handler runs on the thread's own.
static FRAME void play_in_handler(void (*scene)(void), char *stack)
{
	stack_t own = { .ss_sp = stack, .ss_size = STACK_BYTES, .ss_flags = stack ? 0 : SS_DISABLE };
	struct sigaction action = { .sa_handler = handle, .sa_flags = SA_ONSTACK };

	on_signal = scene;
	must(!sigaltstack(&own, NULL) && !sigaction(SIGUSR1, &action, NULL) && !raise(SIGUSR1));
}

static FRAME void play_in_coroutine(void (*scene)(void), char *stack)
{
	static ucontext_t caller, coroutine;

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, scene, 0);
	must(!swapcontext(&caller, &coroutine));
}

// This stack lies inside the thread's own, so a whole dump has the frames above it too.
static FRAME void play_on_local_stack(void)
{
	char stack[STACK_BYTES];

	memset(stack, 1, sizeof(stack));
	play_in_coroutine(near_coroutine, stack);
}

// Makes the thread's stack present this far below its caller, and returns the lowest address.
static FRAME char *unused_stack(size_t bytes)
{
	char unused[bytes];
	char *volatile lowest = unused;

	memset(lowest, 1, bytes);
	return lowest;
}

static FRAME void descend(int depth)
{
	volatile char filler[1000];

	filler[0] = filler[sizeof(filler) - 1] = depth;
	if (depth)
		descend(depth - 1);
	else
		deep();
	sink += filler[0];
}

int main(int argc, char **argv)
{
	pthread_t thread;

	must(argc == 2);
	set_parameter("requested");
	pthread_barrier_init(&parameter_is_set, NULL, 2);
	must(!pthread_create(&thread, NULL, wait_for_parameter, NULL));
	set_parameter(argv[1]);
	pthread_barrier_wait(&parameter_is_set);
	pthread_join(thread, NULL);

	main_thread();
	must(!pthread_create(&thread, NULL, start_children, NULL));
	pthread_join(thread, NULL);
	must(clone(start_clone, fresh_memory(STACK_BYTES) + STACK_BYTES, CLONE_VM | SIGCHLD, NULL) > 0);
	must(wait(NULL) > 0);
	play_in_handler(handler, NULL);
	play_in_handler(far_handler, fresh_memory(STACK_BYTES));
	play_in_coroutine(far_coroutine, fresh_memory(STACK_BYTES));
	play_on_local_stack();
	// The interrupted frames lie above these two stacks, but a dump reaches them only from the first.
	play_in_handler(near_handler, unused_stack(STACK_BYTES + 4096));
	play_in_handler(distant_handler, unused_stack(256 << 10));
	descend(80);
	return 0;
}
