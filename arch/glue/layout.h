/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Layouts and constants as the kernel's own compiler sees them. Like
 * asm-offsets.c, a layout.c is never linked: its assembly carries lines of Rust,
 * which the Makefile cuts out and the Rust code holds bindgen's output against.
 *
 * An architecture's has the fields of struct pt_regs that its backend names, and
 * where a task keeps its ABI. Every dump needs that, and a call to a helper would
 * cost more than the look-up.
 */
#ifndef _PERF_REGS_LAYOUT_H
#define _PERF_REGS_LAYOUT_H

#define RUST(text, value)	({ asm volatile("\n.ascii \"->" text "\"" : : "i" (value)); })

/* Braces mean something to x86 assembly templates, so the Makefile puts them in. */
#define MODULE(name)		RUST("pub mod " #name " <", 0)
#define END()			RUST(">", 0)
#define USIZE(name, value)	RUST("pub const " #name ": usize = %0;", value)
#define VALUE(name, value)	RUST("pub const " #name ": u64 = %0_i64 as u64;", value)

#define STRUCT(type)		({ MODULE(type); USIZE(SIZE, sizeof(struct type)); })
#define FIELD(type, name)	USIZE(name, offsetof(struct type, name))

#endif /* _PERF_REGS_LAYOUT_H */
