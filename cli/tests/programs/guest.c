// SPDX-License-Identifier: MIT OR Apache-2.0
/* What the tests of "perf-regs run" run. The first argument chooses. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int echo(char **words)
{
	for (; *words; words++)
		printf("[%s]\n", *words);
	fputs("to stderr, with no newline", stderr);
	return 42;
}

static int copy(const char *from, const char *to)
{
	FILE *in = fopen(from, "rb"), *out = fopen(to, "wb");
	int byte;

	if (!in || !out)
		return 1;
	while ((byte = getc(in)) != EOF) {
		putc(byte, out);
		putchar(byte);
	}
	return fclose(out);
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "echo"))
		return echo(argv + 2);
	if (!strcmp(argv[1], "copy") && argc == 4)
		return copy(argv[2], argv[3]);
	if (!strcmp(argv[1], "crash"))
		raise(SIGSEGV);

	puts("hanging");
	fflush(stdout);
	for (;;)
		pause();
}
