// SPDX-License-Identifier: MIT OR Apache-2.0
/* What the tests of "perf-regs run" run. The first argument chooses. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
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

static int write_file(const char *name, const char *text)
{
	FILE *file = fopen(name, "w");

	return !file || fputs(text, file) < 0 || fclose(file);
}

/* Says that it runs, and changes the folder "work" once its input has a line. */
static int edit(void)
{
	puts("editing");
	fflush(stdout);
	return getchar() != '\n' || chdir("work") || write_file("guests", "guest") ||
	       write_file("both", "guest") || mkfifo("pipe", 0644) || mkdir("empty", 0700) ||
	       symlink("guests", "link") || write_file("tool", "") || chmod("tool", 0750);
}

static int cat(void)
{
	char buffer[4096];
	ssize_t size;

	while ((size = read(0, buffer, sizeof(buffer))) > 0)
		if (write(1, buffer, size) != size)
			return 1;
	return size < 0;
}

static int use_memory(int mebibytes)
{
	for (int used = 0; used < mebibytes; used++) {
		volatile char *block = malloc(1 << 20);

		for (int offset = 0; offset < 1 << 20; offset += 4096)
			block[offset] = 1;
	}
	return 0;
}

static int fill(const char *name)
{
	static char block[1 << 16];
	FILE *file = fopen(name, "w");

	while (file && fwrite(block, sizeof(block), 1, file))
		;
	return 1;
}

/* Greets once it has run for long enough to have samples. Only SIGKILL ends it, if it is stubborn. */
static __attribute__((noinline)) void spin(int stubborn)
{
	if (stubborn)
		signal(SIGTERM, SIG_IGN);
	while (clock() < CLOCKS_PER_SEC / 4)
		for (volatile int turn = 0; turn < 1000000; turn++)
			;
	puts("spinning");
	fflush(stdout);
	for (volatile int forever = 1; forever;)
		;
}

/* Takes a page of stack for each level, and at the last a page fault outside the stack. */
static __attribute__((noinline)) int descend(int levels)
{
	static volatile char untouched[1 << 18];
	volatile char page[4096];

	page[0] = page[sizeof(page) - 1] = 0;
	return (levels ? descend(levels - 1) : untouched[sizeof(untouched) / 2]) + page[0];
}

/* Loads a kernel module, and looks for a file that the kernel should then have. */
static int load(const char *module, const char *file)
{
	if (!syscall(SYS_finit_module, open(module, O_RDONLY), "", 0) && !access(file, R_OK))
		return puts("loaded") < 0;
	perror(module);
	return 1;
}

/* Runs a program as an ordinary user, who may write in this folder. */
static int as_user(char **words)
{
	if (!chmod(".", 0777) && !setgid(1000) && !setuid(1000))
		execv(*words, words);
	perror(*words);
	return 1;
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "echo"))
		return echo(argv + 2);
	if (!strcmp(argv[1], "copy") && argc == 4)
		return copy(argv[2], argv[3]);
	if (!strcmp(argv[1], "as-user") && argc > 2)
		return as_user(argv + 2);
	if (!strcmp(argv[1], "crash"))
		raise(SIGSEGV);
	if (!strcmp(argv[1], "edit"))
		return edit();
	if (!strcmp(argv[1], "cat"))
		return cat();
	if (!strcmp(argv[1], "getenv"))
		return printf("[%s]\n", getenv(argv[2])) < 0;
	if (!strcmp(argv[1], "use"))
		return use_memory(atoi(argv[2]));
	if (!strcmp(argv[1], "fill"))
		return fill(argv[2]);
	if (!strcmp(argv[1], "deep"))
		return descend(8);
	if (!strcmp(argv[1], "load") && argc == 4)
		return load(argv[2], argv[3]);
	if (!strcmp(argv[1], "spin"))
		spin(argc > 2);
	if (!strcmp(argv[1], "daemon") && !daemon(1, 1))
		spin(0);

	puts("hanging");
	fflush(stdout);
	for (;;)
		pause();
}
