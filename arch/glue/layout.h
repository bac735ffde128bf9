/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Layouts and constants as the kernel's own compiler sees them. Like
 * asm-offsets.c, a layout.c is never linked: its assembly carries lines of Rust,
 * which the Makefile cuts out and the Rust code holds bindgen's output against.
 *
 * An architecture's has the fields of struct pt_regs that its backend names, and
 * COMPAT_FLAG: the thread flag of a task with 32-bit registers, or 0. Every dump
 * needs that, and a call to a helper would cost more than the look-up.
 *
 * The macros have a prefix because the kernel's headers take the short names.
 */
#ifndef _PERF_REGS_LAYOUT_H
#define _PERF_REGS_LAYOUT_H

#define LAYOUT_RUST(text, value) \
	({ asm volatile("\n.ascii \"->" text "\"" : : "i" (value)); })

/* Braces mean something to x86 assembly templates, so the Makefile puts them in. */
#define LAYOUT_MODULE(name)		LAYOUT_RUST("pub mod " #name " <", 0)
#define LAYOUT_END()			LAYOUT_RUST(">", 0)
#define LAYOUT_USIZE(name, value)	LAYOUT_RUST("pub const " #name ": usize = %0;", value)
#define LAYOUT_VALUE(name, value) \
	LAYOUT_RUST("pub const " #name ": u64 = %0_i64 as u64;", value)

#define LAYOUT_STRUCT(type) \
	({ LAYOUT_MODULE(type); LAYOUT_USIZE(SIZE, sizeof(struct type)); })
#define LAYOUT_FIELD(type, name)	LAYOUT_USIZE(name, offsetof(struct type, name))

#endif /* _PERF_REGS_LAYOUT_H */
