# SPDX-License-Identifier: GPL-2.0-only

obj-y += record.o
obj-y += skid_pmu.o
obj-y += stack_use.o
