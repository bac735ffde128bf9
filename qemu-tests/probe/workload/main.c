// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A program whose registers the probe knows. It has no C library, so it builds
 * for ABIs that Rust lacks and starts quickly under emulation.
 */
#include <asm/siginfo.h>
#include <asm/signal.h>
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/sched.h>

#include "assembly.h"
#include "protocol.h"

#define LARGEST_PAGE		65536
/* A stack copy of this size fits above any row; serve() makes the pages present. */
#define STACK_COPY		8192
/* Enough that the handler, and not the signal's delivery, gets most samples. */
#define SPINS_PER_SIGNAL	64
/* The same for a spin with vectors, which take long to load and to compare. */
#define SPINS_PER_VECTORS	16
#define NSEC_PER_SEC		1000000000ULL
#define CLOCK_MONOTONIC		1
#define CLOCK_THREAD_CPUTIME	3
#define CLOCK_MONOTONIC_COARSE	6

#define address(p)	((unsigned long)(p))

/* The headers give only the C library's layouts of these two. */
struct short_timespec {
	long sec;
	long nsec;
};

struct rt_sigaction {
#ifdef __mips__
	unsigned int flags;
	void (*handler)(int sig, siginfo_t *info, void *context);
	__u32 mask[4];
#else
	void (*handler)(int sig, siginfo_t *info, void *context);
	unsigned long flags;
#ifdef SA_RESTORER
	void (*restorer)(void);
#endif
	__u32 mask[2];
#endif
};

/* An ABI's flags raise this if its kernel reports only the page of a fault. */
#ifndef FAULT_STRIDE
#define FAULT_STRIDE	8
#endif

/*
 * The first row's worth is room for a push below the rows. No row crosses into
 * another page, which a forked child might have yet to fault in.
 */
static _Alignas(ROW_BYTES) char stack[ROW_BYTES + ROWS * ROW_BYTES + STACK_COPY];
static char *const rows = stack + ROW_BYTES;
/* It shares no page, since its pages get discarded. */
static _Alignas(LARGEST_PAGE) char scratch[ROWS * FAULT_STRIDE + LARGEST_PAGE];
static _Alignas(16) char signal_stack[LARGEST_PAGE];
static _Alignas(LARGEST_PAGE) char thread_stack[LARGEST_PAGE];
/* A C library keeps a thread's own data above its stack. */
static char *const thread_top = thread_stack + sizeof(thread_stack) - 512;
static struct short_timespec nap = { .nsec = 200000 };
static struct reply reply;
static unsigned int round, traps;
static unsigned long first_frame;
static _Alignas(32) unsigned long vector_rows[ROWS][VECTOR_ROW_BYTES / sizeof(long)];
static unsigned long vector_bytes, vector_set;
static int vectors_changed;

static void quit(int status)
{
	sys(__NR_exit, status, 0, 0, 0);
}

static void receive(void *buffer, unsigned long size)
{
	while (size) {
		long got = sys(__NR_read, 0, address(buffer), size, 0);

		if (got <= 0)
			quit(got < 0);
		buffer += got;
		size -= got;
	}
}

static void send(const void *buffer, long size)
{
	if (sys(__NR_write, 1, address(buffer), size, 0) != size)
		quit(1);
}

static __u64 now(int clock)
{
	struct short_timespec time;

	sys(__NR_clock_gettime, clock, address(&time), 0, 0);
	return time.sec * NSEC_PER_SEC + time.nsec;
}

static void *row(void)
{
	return rows + round % ROWS * ROW_BYTES;
}

/* With the round's vectors too, if there are any. The C here uses no vector register. */
static void plant(void (*window)(void *row), int times)
{
	static _Alignas(32) unsigned long saved[VECTOR_ROW_BYTES / sizeof(long)];
	const unsigned long *planted = vector_rows[round % ROWS];

	if (!vector_bytes) {
		window(row());
		return;
	}

	load_vectors(planted, vector_set);
	while (times--)
		window(row());
	save_vectors(saved, vector_set);
	for (unsigned long i = 0; i < vector_bytes / sizeof(long); i++)
		vectors_changed |= saved[i] != planted[i];
	for (unsigned long i = vector_bytes & -sizeof(long); i < vector_bytes; i++)
		vectors_changed |= ((char *)saved)[i] != ((const char *)planted)[i];
}

static void on_signal(int sig, siginfo_t *info, void *context)
{
	(void)context;
	if (sig == SIGTRAP) {
		__atomic_fetch_add(&traps, 1, __ATOMIC_RELAXED);
		reply.trap_addresses |= address(info->si_addr);
	} else {
		for (int i = 0; i < SPINS_PER_SIGNAL; i++)
			plant(plant_spin, SPINS_PER_VECTORS);
	}
}

/*
 * Handlers need a stack of their own, since sp points at the rows. They nest,
 * since two SIGTRAPs that wait for one handler would merge.
 */
static void catch_signals(void)
{
	static stack_t alternate = {
		.ss_sp = signal_stack,
		.ss_size = sizeof(signal_stack),
	};
	static struct rt_sigaction action = {
		.handler = on_signal,
		.flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER,
	};
	long error;

#ifdef SA_RESTORER
	action.restorer = return_from_signal;
	if (action.restorer)
		action.flags |= SA_RESTORER;
#endif
	error = sys(__NR_sigaltstack, address(&alternate), 0, 0, 0);
	error |= sys(__NR_rt_sigaction, SIGUSR1, address(&action), 0, sizeof(action.mask));
	error |= sys(__NR_rt_sigaction, SIGTRAP, address(&action), 0, sizeof(action.mask));
	if (error)
		quit(1);
}

static void say_hello(void)
{
	static struct hello hello = {
		.nr_getppid = __NR_getppid,
		.nr_nanosleep = __NR_nanosleep,
		.nr_read = __NR_read,
		.nr_ioctl = __NR_ioctl,
		.nr_exit = __NR_exit,
	};

	hello.spin = (struct window){ address(spin_start), address(spin_end) };
	hello.syscall = (struct window){ address(syscall_start), address(syscall_end) };
	hello.store = (struct window){ address(store_start), address(store_end) };
	hello.stray = (struct window){ address(stray_start), address(stray_end) };
	hello.narrow = (struct window){ address(narrow_start), address(narrow_end) };
	hello.rows = address(rows);
	hello.scratch = address(scratch);
	hello.stride = FAULT_STRIDE;
	hello.nap = address(&nap);
	hello.thread_stack = address(thread_top);
	hello.signal_stack = address(signal_stack + sizeof(signal_stack));
	send(&hello, sizeof(hello));
}

static void end_child(void)
{
	quit(0);
}

/* The new program ends as soon as it finds that it cannot say hello. */
static void exec_child(void)
{
	static const char *const argv[] = { "/proc/self/exe", 0 };

	sys(__NR_close, 1, 0, 0, 0);
	sys(__NR_execve, address(argv[0]), address(argv), address(argv + 1), 0);
	quit(1);
}

static void advise(int advice)
{
	sys(__NR_madvise, address(scratch), ROWS * FAULT_STRIDE, advice, 0);
}

static void act(unsigned int actions)
{
	if (actions & DO_DISCARD)
		advise(MADV_DONTNEED);
	if (actions & DO_SPIN)
		plant(plant_spin, SPINS_PER_VECTORS);
	if (actions & DO_SYSCALL)
		plant_syscall(row());
	if (actions & DO_BARE_STORE)
		plant_store(row());
	if (actions & DO_STORE)
		plant(plant_store, 1);
	if (actions & DO_STRAY)
		plant(plant_stray, 1);
	if (actions & DO_NARROW)
		plant_narrow(row());
	if (actions & DO_SIGNAL)
		sys(__NR_kill, sys(__NR_getpid, 0, 0, 0, 0), SIGUSR1, 0, 0);
	if (actions & DO_COUNT)
		count_down(COUNT_INSTRUCTIONS / 2);
	if (actions & DO_FORK)
		sys(__NR_wait4, clone_to(SIGCHLD, 0, end_child), 0, 0, 0);
	if (actions & DO_CLONE)
		clone_to(CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK, thread_top,
			 end_child);
	if (actions & DO_EXEC)
		sys(__NR_wait4, clone_to(CLONE_VM | CLONE_VFORK | SIGCHLD, 0, exec_child), 0, 0, 0);
}

static void run(unsigned int actions, unsigned long rounds)
{
	for (; rounds; rounds--, round++)
		act(actions);
}

static long run_in_child(unsigned int actions, unsigned long rounds)
{
	long child = sys(__NR_clone, SIGCHLD, 0, 0, 0);
	int status = 0;

	if (child < 0)
		return child;
	if (!child) {
		run(actions, rounds);
		quit(0);
	}
	round += rounds;
	sys(__NR_wait4, child, address(&status), 0, 0);
	return status ? -ECHILD : 0;
}

static void set_policy(int policy, int priority)
{
	sys(__NR_sched_setscheduler, 0, policy, address(&priority), 0);
}

/*
 * A tick moves the coarse clock, so the rounds that one disturbed can be left out. Two other
 * kinds of work leave no such sign, and are kept away. The fair scheduler may end a time slice
 * with a timer of its own, which a real-time task does not have. And newer kernels leave discarded
 * pages in a batch until a fault fills it, unless MADV_COLD has emptied it.
 */
static long run_timed(unsigned int actions, unsigned long rounds)
{
	static const struct short_timespec slice = { .nsec = 3000000 };
	long timed = 0;

	reply.nanoseconds = 0;
	set_policy(SCHED_FIFO, 1);
	/* The timer for the current slice is set already, so sleep through it. */
	sys(__NR_nanosleep, address(&slice), 0, 0, 0);
	for (; rounds; rounds--, round++) {
		__u64 tick, start, end;

		if (actions & DO_DISCARD) {
			advise(MADV_DONTNEED);
			advise(MADV_COLD);
		}
		tick = now(CLOCK_MONOTONIC_COARSE);
		start = now(CLOCK_MONOTONIC);
		act(actions & ~DO_DISCARD);
		/*
		 * One step of the clock may be many instructions. A delay that varies, and is
		 * the same in every run, makes the errors of rounding cancel.
		 */
		count_down(1 + ((__u32)rounds * 0x9e3779b9 >> 26));
		end = now(CLOCK_MONOTONIC);
		if (now(CLOCK_MONOTONIC_COARSE) == tick) {
			reply.nanoseconds += end - start;
			timed++;
		}
	}
	set_policy(SCHED_NORMAL, 0);
	return timed;
}

/* At one real-time priority nobody is preempted, so each round holds all of one child's life. */
static long run_shortest(unsigned int actions, unsigned long rounds)
{
	reply.nanoseconds = -1;
	set_policy(SCHED_FIFO, 1);
	for (; rounds; rounds--, round++) {
		__u64 start = now(CLOCK_MONOTONIC), took;

		act(actions);
		took = now(CLOCK_MONOTONIC) - start;
		if (took < reply.nanoseconds)
			reply.nanoseconds = took;
	}
	set_policy(SCHED_NORMAL, 0);
	return 0;
}

static void answer(long result);

/*
 * After fork, a page may fault on its first use, which a sample cannot do. arm64's copy then gives
 * up some bytes before that page, so have the kernel read around the top of the first stack. A
 * system call does so without harm where the stack has ended.
 */
static void take_over(void)
{
	for (int offset = 0; offset <= 1024; offset += 512)
		sys(__NR_faccessat, -1, first_frame + offset, 0, 0);
	answer(sys(__NR_gettid, 0, 0, 0, 0));
}

/* The child answers this command and all later ones. */
static long hand_over(unsigned long flags, int own_stack)
{
	long child;

	for (unsigned long i = 0; own_stack && i < sizeof(thread_stack); i += ROW_BYTES)
		thread_stack[i] = 1 + i / ROW_BYTES;
	child = clone_to(flags, own_stack ? thread_top : 0, take_over);
	if (child > 0)
		quit(0);
	return child;
}

static long receive_vectors(unsigned long bytes, unsigned long set)
{
	if (!load_vectors || bytes > VECTOR_ROW_BYTES)
		quit(1);
	for (int i = 0; i < ROWS; i++)
		receive(vector_rows[i], bytes);
	vector_bytes = bytes;
	vector_set = set;
	return 0;
}

static long obey(const struct command *command)
{
	static char path[64];
	static const char *const argv[] = { path, 0 };
	unsigned long a = command->a, b = command->b;
	__u64 end;

	switch ((enum op)command->op) {
	case OP_LOAD:
		if (a != ROWS * ROW_BYTES)
			return -EINVAL;
		receive(rows, a);
		return 0;
	case OP_RUN:
		if (a & DO_IN_CHILD)
			return run_in_child(a, b);
		run(a, b);
		return vectors_changed ? -EILSEQ : 0;
	case OP_BURN:
		end = now(CLOCK_THREAD_CPUTIME) + command->a;
		while (now(CLOCK_THREAD_CPUTIME) < end)
			run(DO_SPIN, 1000);
		return 0;
	case OP_TIME:
		return run_timed(a, b);
	case OP_EXEC:
		if (a < sizeof(path)) {
			receive(path, a);
			sys(__NR_execve, address(path), address(argv), address(argv + 1), 0);
		}
		quit(1);
		return 0;
	case OP_UNMAP:
		return sys(__NR_munmap, a, b, 0, 0);
	case OP_VECTOR_LENGTH:
		return sys(__NR_prctl, b ? PR_SME_SET_VL : PR_SVE_SET_VL, a, 0, 0);
	case OP_VECTORS:
		return receive_vectors(a, b);
	case OP_SHORTEST:
		return run_shortest(a, b);
	case OP_HAND_OVER:
		return hand_over(a, b);
	default:
		return -EINVAL;
	}
}

/* Sends the result of the last command, and goes on to the next for ever. */
static void answer(long result)
{
	struct command command;

	for (;;) {
		reply.result = result;
		reply.traps = traps;
		send(&reply, sizeof(reply));
		receive(&command, sizeof(command));
		result = obey(&command);
	}
}

/* So that a copy which starts this far down the first stack finds every page present. */
static __attribute__((noinline)) void use_stack(void)
{
	volatile char used[STACK_COPY / 2];

	for (unsigned long i = 0; i < sizeof(used); i += ROW_BYTES)
		used[i] = 1;
}

void serve(void)
{
	struct command command;

	for (unsigned long i = 0; i < sizeof(stack); i += ROW_BYTES)
		stack[i] = 1;
	use_stack();
	first_frame = address(&command);
	catch_signals();
	say_hello();
	receive(&command, sizeof(command));
	answer(obey(&command));
}
