// SPDX-License-Identifier: MIT OR Apache-2.0
// Calls the C library's clone, for the single-stepping test.

#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <unistd.h>

// The test watches this, to learn when the system call has been made.
pid_t child;

static int function(void *argument)
{
	return !argument;
}

int main(void)
{
	static _Alignas(16) char stack[8192];

	clone(function, stack + 4096, CLONE_PARENT_SETTID | SIGCHLD, stack, &child);
	_exit(0);
}
