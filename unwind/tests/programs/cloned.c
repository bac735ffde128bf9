// SPDX-License-Identifier: MIT OR Apache-2.0
// Calls the C library's clone, for the single-stepping test.

#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <unistd.h>

static int function(void *argument)
{
	return !argument;
}

int main(void)
{
	static _Alignas(16) char stack[8192];

	clone(function, stack + 4096, SIGCHLD, stack);
	_exit(0);
}
