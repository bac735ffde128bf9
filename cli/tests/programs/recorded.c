// SPDX-License-Identifier: MIT OR Apache-2.0
// What the tests of the recorder record. The first argument chooses. With -DLIBRARY it is the library
// that "scenes" loads.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

// Never inlined, merged or cloned.
#define FRAME __attribute__((noipa))
#define STACK_BYTES 65536
// arm64 copies a stack in blocks. Before a page that it cannot read it drops up to 64 bytes, and how
// many depends on the sample's place in the ring. So a stack of ours ends a little before its page.
#define STACK_TOP (STACK_BYTES - 256)

static volatile unsigned int sink;

#ifdef LIBRARY
FRAME void in_library(void (*next)(void))
{
	next();
	sink++;
}
#else
static char *fresh_memory(size_t bytes, int more)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE | more, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static FRAME void touch(volatile char *page)
{
	*page = 1;
}

// Takes one page fault in touch(), with a secret on the stack.
static FRAME void fault(void)
{
	static __thread char *page;
	volatile char secret[32];

	page = page ?: fresh_memory(1, 0);
	for (size_t at = 0; at < sizeof(secret); at++)
		secret[at] = "hunter2!"[at % 8];
	touch(page);
	madvise(page, 1, MADV_DONTNEED);
}

// NAME() takes a fault, and works after that so that it makes no tail call.
#define SCENE(name)                  \
	static FRAME void name(void) \
	{                            \
		fault();             \
		sink++;              \
	}

SCENE(in_coroutine)
SCENE(in_child)
SCENE(under_generated)
SCENE(under_library)
SCENE(in_old_thread)
SCENE(in_new_thread)

static FRAME void in_handler(int signal)
{
	fault();
	sink += signal;
}

// Its frame is found through a saved frame pointer.
static FRAME void with_alloca(size_t bytes)
{
	volatile char *room = __builtin_alloca(bytes);

	room[0] = 1;
	fault();
	sink += room[0];
}

// It refers to nothing, so a copy of it runs anywhere.
static FRAME int generated(void (*next)(void))
{
	next();
	return 1;
}

static void call_generated_code(void)
{
	uintptr_t start = (uintptr_t)generated;
	char *code = fresh_memory(256, PROT_EXEC);

	// Thumb code has an odd address.
	memcpy(code, (void *)(start & ~(uintptr_t)3), 256);
	__builtin___clear_cache(code, code + 256);
	sink += ((int (*)(void (*)(void)))(code + start % 4))(under_generated);
}

static void *load_library(void *path)
{
	void (*function)(void (*)(void)) = dlsym(dlopen(path, RTLD_NOW), "in_library");

	function(under_library);
	return NULL;
}

static int child(void *unused)
{
	in_child();
	return unused != NULL;
}

static int scenes(char *library)
{
	stack_t other = { .ss_sp = fresh_memory(STACK_BYTES, 0), .ss_size = STACK_BYTES };
	struct sigaction action = { .sa_handler = in_handler, .sa_flags = SA_ONSTACK };
	static ucontext_t caller, coroutine;
	pthread_t thread;

	with_alloca(100);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	sigaltstack(&other, NULL);
	raise(SIGUSR1);

	getcontext(&coroutine);
	coroutine.uc_stack.ss_sp = fresh_memory(STACK_BYTES, 0);
	coroutine.uc_stack.ss_size = STACK_TOP;
	coroutine.uc_link = &caller;
	makecontext(&coroutine, in_coroutine, 0);
	swapcontext(&caller, &coroutine);

	call_generated_code();
	pthread_create(&thread, NULL, load_library, library);
	pthread_join(thread, NULL);
	// A sample may be unable to read a page that a new process has not used yet. After fork() such a
	// page could start anywhere among the child's frames. Here they all lie in one page.
	clone(child, fresh_memory(STACK_BYTES, 0) + STACK_TOP, SIGCHLD, NULL);
	return wait(NULL) < 0;
}

static void say(const char *word)
{
	puts(word);
	fflush(stdout);
}

static void *new_thread(void *unused)
{
	in_new_thread();
	return unused;
}

// Waits for a byte of input.
static void *old_thread(void *unused)
{
	pthread_t thread;

	say("waiting");
	getchar();
	in_old_thread();
	pthread_create(&thread, NULL, new_thread, NULL);
	pthread_join(thread, NULL);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (!strcmp(argv[1], "scenes") && argc == 3)
		return scenes(argv[2]);
	if (!strcmp(argv[1], "threads"))
		return pthread_create(&thread, NULL, old_thread, NULL) || pthread_join(thread, NULL);
	if (!strcmp(argv[1], "forever")) {
		fault();
		for (say("running");; usleep(1000))
			fault();
	}
	// "faults COUNT"
	for (int left = atoi(argv[2]); left > 0; left--)
		with_alloca(16 + left % 64 * 16);
	return 0;
}
#endif
