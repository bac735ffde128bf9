// SPDX-License-Identifier: MIT OR Apache-2.0
// Writes its own vDSO to standard output. It is compiled for each ABI, since each has its own.

#include <stdio.h>
#include <string.h>

int main(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[512];

	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, " [vdso]\n") && sscanf(line, "%lx-%lx", &start, &end) == 2)
			fwrite((void *)start, 1, end - start, stdout);
	return 0;
}
