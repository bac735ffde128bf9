// SPDX-License-Identifier: MIT OR Apache-2.0
// Enters the kernel so often that a counter's interrupt is bound to arrive there now and then.

#include <unistd.h>

int main(void)
{
	for (int i = 0; i < 200000; i++)
		getppid();
	return 0;
}
