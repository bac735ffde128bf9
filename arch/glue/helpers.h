/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel's macros and inline functions, as symbols that Rust can call.
 * bindgen reads this file.
 */
#ifndef _PERF_REGS_HELPERS_H
#define _PERF_REGS_HELPERS_H

#include <linux/perf_regs_rust.h>

#include "lbr.h"

struct task_struct *perf_regs_helper_current(void);
struct pt_regs *perf_regs_helper_task_pt_regs(struct task_struct *task);
bool perf_regs_helper_user_mode(struct pt_regs *regs);
void perf_regs_helper_warn_bad_index(void);

bool perf_regs_helper_skid_zero(void);
bool perf_regs_helper_has_user_memory(void);
bool perf_regs_helper_in_guest(void);
u64 perf_regs_helper_vdso(void);
u64 perf_regs_helper_task_size_max(void);
void perf_regs_helper_resize_sample(struct perf_sample_data *data, int bytes);
void perf_regs_helper_drop_branches(struct perf_sample_data *data);

/* x86_64 */
bool perf_regs_helper_in_nmi(void);
struct pt_regs *perf_regs_helper_nmi_frame(void);
u16 perf_regs_helper_paravirt_user_cs(void);

/* arm64 */
bool perf_regs_helper_is_compat_task(struct task_struct *task);
bool perf_regs_helper_system_supports_sve(void);
unsigned int perf_regs_helper_current_sve_vl(void);

/* MIPS */
bool perf_regs_helper_has_32bit_regs(struct task_struct *task);

#endif /* _PERF_REGS_HELPERS_H */
