// SPDX-License-Identifier: MIT OR Apache-2.0
// Runs each argument as a program, one after the other, so that one boot records many.

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		int status = 1;

		if (fork() == 0) {
			execl(argv[i], argv[i], (char *)NULL);
			_exit(127);
		}
		wait(&status);
		if (status) {
			fprintf(stderr, "%s: wait status %#x\n", argv[i], status);
			return 1;
		}
	}
	return 0;
}
