# SPDX-License-Identifier: GPL-2.0-only

obj-y += record.o
obj-y += skid_pmu.o
obj-$(CONFIG_X86) += skid_x86.o
obj-$(CONFIG_PPC_PERF_CTRS) += skid_powerpc.o
obj-y += stack_use.o
obj-$(CONFIG_PERF_REGS_RUST_VECTORS) += vector_use.o
obj-$(CONFIG_PERF_REGS_C) += vector_loop.o
obj-$(CONFIG_PERF_REGS_LBR_MODEL) += lbr_model.o lbr_pmu.o lbr_step.o

include $(srctree)/kernel/events/perf_regs/Makefile.features
ccflags-y += $(perf-regs-features)
ccflags-y += $(call perf-regs-feature,HRTIMER_SETUP,include/linux/hrtimer.h,void hrtimer_setup_on_stack)
ccflags-y += $(call perf-regs-feature,SCHED_TASK_TASK,include/linux/perf_event.h,*task$(comma) bool sched_in)
