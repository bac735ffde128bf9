/* SPDX-License-Identifier: GPL-2.0-only */
/* What passes between lbr.c and the Rust code. bindgen reads this file. */
#ifndef _PERF_REGS_LBR_H
#define _PERF_REGS_LBR_H

#include <linux/perf_regs_rust_lbr.h>

/* The ring, as the Intel driver found it at boot. */
struct perf_regs_lbr_hw {
	u32 depth;
	u32 top;
	u32 from;
	u32 to;
	u32 info;
	/* Where in a task's data the part that Rust owns starts. */
	u32 task_offset;
	bool architectural;
	bool packed;
	bool has_info;
	bool sign_quirk;
	bool xsaves;
	bool lost_in_sleep;
	bool top_writable;
};

/* The driver's state on this CPU. */
struct perf_regs_lbr_driver {
	u64 filter;
	u32 cpu;
	u32 events;
	bool in_use;
	bool enabled;
	bool guest_select;
};

struct perf_regs_lbr_event {
	u64 branches;
	bool uses_ring;
	bool per_task;
	bool global_data;
	bool logs_counters;
	bool guest;
};

/* Room for what Rust keeps for a CPU. */
struct perf_regs_lbr_cpu {
	u64 words[3];
};

/* In Rust. The last three need interrupts off. */
unsigned int perf_regs_lbr_task_size(void);
bool perf_regs_lbr_top_is_writable(void);
void perf_regs_lbr_sched_task(void *task_data, struct task_struct *task, bool sched_in);
void perf_regs_lbr_forked(void *child_data, bool shares_memory);
void perf_regs_lbr_execed(void);

/* In C. */
const struct perf_regs_lbr_hw *perf_regs_helper_lbr_hw(void);
bool perf_regs_helper_lbr_all(void);
struct perf_regs_lbr_cpu *perf_regs_helper_lbr_cpu(void);
void perf_regs_helper_lbr_driver(struct perf_regs_lbr_driver *driver);
struct perf_event *perf_regs_helper_lbr_scheduled(unsigned int index);
void perf_regs_helper_lbr_event(struct perf_event *event,
				struct perf_regs_lbr_event *facts);
unsigned long perf_regs_helper_lbr_switches(struct task_struct *task);
void perf_regs_helper_lbr_pause(void);
void perf_regs_helper_lbr_unpause(void);

u64 perf_regs_helper_lbr_rdmsr(u32 msr);
void perf_regs_helper_lbr_wrmsr(u32 msr, const u64 *value);
bool perf_regs_helper_lbr_wrmsr_safe(u32 msr, const u64 *value);
void perf_regs_helper_lbr_xsaves(void *task_data);
void perf_regs_helper_lbr_xrstors(void *task_data);

#endif /* _PERF_REGS_LBR_H */
