# SPDX-License-Identifier: GPL-2.0-only

obj-y += record.o
obj-y += skid_pmu.o
obj-$(CONFIG_X86) += skid_x86.o
obj-y += stack_use.o
obj-$(CONFIG_PERF_REGS_LBR_MODEL) += lbr_model.o lbr_pmu.o lbr_step.o

# The callback gained this argument within 6.12.
CFLAGS_lbr_pmu.o += $(shell grep -q 'task_struct \*task, bool sched_in' \
	$(srctree)/include/linux/perf_event.h && echo -DSCHED_TASK_HAS_TASK)
