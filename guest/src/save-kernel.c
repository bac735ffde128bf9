// SPDX-License-Identifier: MIT OR Apache-2.0
// Saves what only the running kernel can tell an unwinder: save-kernel FOLDER VDSO-NAME [all].
// It is compiled for each ABI, since each has a vDSO of its own.

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void save(const char *name, int flags, const void *bytes, size_t size)
{
	int file = open(name, O_WRONLY | O_CREAT | flags, 0644);

	if (file < 0 || write(file, bytes, size) != (ssize_t)size || close(file))
		err(1, "cannot write %s", name);
}

// Copies /path to ./path. A kernel may be configured without it.
static void copy(const char *path)
{
	static char buffer[1 << 16];
	FILE *file = fopen(path, "r");
	int flags = O_TRUNC;
	size_t size;

	while (file && (size = fread(buffer, 1, sizeof(buffer), file))) {
		save(path + 1, flags, buffer, size);
		flags = O_APPEND;
	}
}

static void save_vdso(const char *name)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[512];

	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, " [vdso]\n") && sscanf(line, "%lx-%lx", &start, &end) == 2)
			save(name, O_TRUNC, (void *)start, end - start);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: save-kernel FOLDER VDSO-NAME [all]");
	mkdir(argv[1], 0755);
	if (chdir(argv[1]))
		err(1, "cannot make %s", argv[1]);
	save_vdso(argv[2]);
	if (argc > 3) {
		mkdir("proc", 0755);
		mkdir("sys", 0755);
		mkdir("sys/kernel", 0755);
		copy("/proc/kallsyms");
		copy("/sys/kernel/notes");
	}
	return 0;
}
