# SPDX-License-Identifier: GPL-2.0-only

obj-y += record.o
obj-y += skid_pmu.o
obj-$(CONFIG_X86) += skid_x86.o
obj-y += stack_use.o
obj-$(CONFIG_PERF_REGS_LBR_MODEL) += lbr_model.o lbr_pmu.o lbr_step.o
