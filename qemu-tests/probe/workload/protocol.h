/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What the probe and a workload say to each other; src/workload/protocol.rs is
 * the other side. A workload writes a hello to its standard output, then
 * answers each command on its standard input with a reply. Every field has 64
 * bits, so that the layout is the same for every ABI.
 */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <linux/types.h>

#define ROWS			32
#define ROW_BYTES		512
#define COUNT_INSTRUCTIONS	4000
/* 32 vectors of 2048 bits, and 17 predicates. */
#define VECTOR_ROW_BYTES	(32 * 256 + 17 * 32)

/* The pc is from start to end, both included, while the registers hold a row. */
struct window {
	__u64 start;
	__u64 end;
};

struct hello {
	struct window spin, syscall, store, stray, narrow;
	__u64 rows;
	__u64 scratch;
	__u64 stride;		/* page faults this far apart have different addresses */
	__u64 nap;
	__u64 thread_stack;	/* the sp of a child that gets a stack of its own */
	__u64 signal_stack;	/* its end */
	__u64 nr_getppid, nr_nanosleep, nr_read, nr_ioctl, nr_exit;
};

enum op {
	OP_LOAD,		/* a bytes of rows follow */
	OP_RUN,			/* b rounds of the actions in a */
	OP_BURN,		/* spin for a nanoseconds of CPU time */
	OP_TIME,		/* like OP_RUN; the result counts the rounds that were timed */
	OP_EXEC,		/* a bytes of path follow; the answer is a hello */
	OP_UNMAP,		/* b bytes at address a */
	OP_VECTOR_LENGTH,	/* ask for SVE vectors of a bytes, in streaming mode if b */
	OP_HAND_OVER,		/* to a child with the clone flags a, and its own stack if b */
	OP_SHORTEST,		/* like OP_RUN, and time the shortest round */
	OP_VECTORS,		/* rows of a bytes follow, for the set of vector registers b */
};

/* A round takes the next row, and does each of these that is asked for. */
enum action {
	DO_DISCARD	= 1 << 0,	/* make the scratch page fault again */
	DO_SPIN		= 1 << 1,
	DO_SYSCALL	= 1 << 2,
	DO_STORE	= 1 << 3,
	DO_STRAY	= 1 << 4,
	DO_NARROW	= 1 << 5,
	DO_SIGNAL	= 1 << 6,	/* spin in a signal handler */
	DO_IN_CHILD	= 1 << 7,	/* fork, and leave the rounds to the child */
	DO_COUNT	= 1 << 8,	/* run COUNT_INSTRUCTIONS instructions */
	DO_FORK		= 1 << 9,	/* start a process that exits, and wait for it */
	DO_CLONE	= 1 << 10,	/* the same with a thread */
	DO_EXEC		= 1 << 11,	/* the same with a new program */
	DO_BARE_STORE	= 1 << 12,	/* DO_SYSCALL's work, with a store for the call */
};

struct command {
	__u64 op;
	__u64 a;
	__u64 b;
};

struct reply {
	__s64 result;		/* a negative errno on failure */
	__u64 nanoseconds;	/* that the timed rounds took */
	__u64 traps;		/* SIGTRAPs so far */
	__u64 trap_addresses;	/* their si_addr values, ORed */
};

#endif
