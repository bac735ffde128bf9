/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What ends.c calls in assembly, and in libraries. */

void vector_frame(void);
void red_zone(void);
void preempted(void);
int entry_point(int (*function)(void));
void *make_fcontext(void *top, unsigned long size, void (*function)(void));
void jump_fcontext(void *context, void *argument);
