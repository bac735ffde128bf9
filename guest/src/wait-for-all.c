// SPDX-License-Identifier: MIT OR Apache-2.0
// Runs a program, and waits for every process that it starts: wait-for-all PROGRAM [ARGUMENT...].
// perf records until its own child ends, and a daemon's first process ends at once.

#include <err.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int status, result = 0;
	pid_t program, ended;

	if (argc < 2)
		errx(2, "usage: wait-for-all PROGRAM [ARGUMENT...]");
	if (prctl(PR_SET_CHILD_SUBREAPER, 1))
		err(126, "cannot adopt orphans");
	program = fork();
	if (!program)
		execv(argv[1], argv + 1);
	if (program <= 0)
		err(126, "cannot start %s", argv[1]);

	while ((ended = wait(&status)) > 0)
		if (ended == program)
			result = status;
	if (WIFSIGNALED(result))
		raise(WTERMSIG(result));
	return WIFEXITED(result) ? WEXITSTATUS(result) : 128 + WTERMSIG(result);
}
