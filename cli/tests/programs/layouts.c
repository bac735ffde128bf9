// SPDX-License-Identifier: MIT OR Apache-2.0
// Puts a thread's stack, a coroutine's and two signal stacks side by side in many random orders,
// and takes one page fault in leaf() in each. The argument is the value to give perf_regs.stack.

#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define LAYOUTS 48
#define SLOTS 6
#define STACK_BYTES 12288
#define AUTODISARM (1U << 31)

// Never inlined, merged or cloned.
#define FRAME __attribute__((noipa))

static _Alignas(16) char arena[SLOTS + 4][STACK_BYTES];
static char *thread_stack, *coroutine_stack, *signal_stacks[2];
static int in_coroutine, signals_left, last_disarms;
static volatile unsigned int sink;
static jmp_buf in_parents_frame;

static void must(int holds)
{
	if (!holds)
		abort();
}

static FRAME void leaf(volatile char *page)
{
	*page = 1;
}

static FRAME void fault(void)
{
	leaf(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	sink++;
}

// Only a handler on a disarmed stack can move to another.
static FRAME void go_on(int unused)
{
	if (signals_left--) {
		stack_t next = { .ss_sp = signal_stacks[signals_left], .ss_size = STACK_BYTES };

		next.ss_flags = signals_left || last_disarms ? AUTODISARM : 0;
		must(!sigaltstack(&next, NULL) && !kill(getpid(), SIGUSR1));
	} else {
		fault();
	}
	sink += unused;
}

static FRAME void coroutine(void)
{
	go_on(0);
	sink++;
}

static FRAME int thread(void *unused)
{
	static ucontext_t caller, context;

	if (!in_coroutine) {
		go_on(0);
		return unused != NULL;
	}
	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = coroutine_stack, .ss_size = STACK_BYTES };
	context.uc_link = &caller;
	makecontext(&context, coroutine, 0);
	return swapcontext(&caller, &context);
}

static FRAME void await_child(void)
{
	int status;

	must(wait(&status) > 0 && !status);
}

static FRAME void play_layout(void)
{
	char **stacks[] = { &thread_stack, &coroutine_stack, &signal_stacks[0], &signal_stacks[1] };
	unsigned int taken = 0;

	for (int i = 0, slot; i < 4; i++) {
		do
			slot = rand() % SLOTS;
		while (taken & 1U << slot);
		taken |= 1U << slot;
		*stacks[i] = arena[slot];
	}
	in_coroutine = rand() % 4;
	signals_left = rand() % 4 ? 1 + rand() % 2 : 0;
	last_disarms = rand() % 2;
	must(clone(thread, thread_stack + STACK_BYTES, CLONE_VM | SIGCHLD, NULL) > 0);
	await_child();
}

static FRAME int jump_back(void *unused)
{
	longjmp(in_parents_frame, 1 + (unused != NULL));
}

// How sandboxes fork with flags: the child starts on a local array, and goes on in this frame.
static FRAME void fork_by_longjmp(char **argv)
{
	_Alignas(16) char stack[4096];

	if (setjmp(in_parents_frame)) {
		// After fork a page may fault on its first use, and a dump ends a little before it.
		for (volatile char *used = stack; used <= (char *)argv + 256; used++)
			sink += *used;
		fault();
		_exit(0);
	}
	must(clone(jump_back, stack + sizeof(stack) / 2, SIGCHLD, NULL) > 0);
	await_child();
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = go_on, .sa_flags = SA_ONSTACK | SA_NODEFER };
	int parameter = open("/sys/module/perf_regs/parameters/stack", O_WRONLY);

	must(argc == 2 && write(parameter, argv[1], strlen(argv[1])) > 0);
	must(!sigaction(SIGUSR1, &action, NULL));
	// A dump ends at a page that is not present.
	memset(arena, 1, sizeof(arena));
	srand(1);
	for (int i = 0; i < LAYOUTS; i++)
		play_layout();
	fork_by_longjmp(argv);
	return 0;
}
