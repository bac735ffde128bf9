/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What each architecture's assembly defines; windows.inc describes it. */
#ifndef ASSEMBLY_H
#define ASSEMBLY_H

long sys(long nr, long a, long b, long c, long d);
long clone_to(unsigned long flags, void *sp, void (*child)(void));
void count_down(unsigned long turns);
void plant_spin(void *row);
void plant_syscall(void *row);
void plant_store(void *row);
void plant_stray(void *row);
extern char spin_start[], spin_end[], syscall_start[], syscall_end[];
extern char store_start[], store_end[], stray_start[], stray_end[];

/*
 * Only some ABIs have these. They copy between a row and a set of vector registers, each at its
 * present length, with any predicates last. The assembly numbers its sets.
 */
#pragma weak load_vectors
#pragma weak save_vectors
void load_vectors(const void *row, long set);
void save_vectors(void *row, long set);

/* Only x86-64 has these. */
#pragma weak return_from_signal
#pragma weak plant_narrow
#pragma weak narrow_start
#pragma weak narrow_end
void return_from_signal(void);
void plant_narrow(void *row);
extern char narrow_start[], narrow_end[];

#endif
