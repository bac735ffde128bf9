# SPDX-License-Identifier: GPL-2.0-only

# A kernel for several versions of the architecture is built for the oldest. With a bare-metal
# target, LLVM would call __aeabi_memcpy(), which the kernel lacks.
ifdef CONFIG_CPU_32v5
rust-target := armv5te-unknown-linux-gnueabi
rust-features := +v5te
else ifdef CONFIG_CPU_32v6
rust-target := arm-unknown-linux-gnueabi
rust-features := $(if $(call set,CPU_32v6K),+v6k,+v6)
else
rust-target := armv7-unknown-linux-gnueabi
rust-features := +v7 $(if $(call set,THUMB2_KERNEL),+thumb2 +thumb-mode)
endif
rust-cpu := generic
rust-features += +soft-float -neon +strict-align
clang-target := arm-linux-gnueabi
rust-flags += $(if $(call set,ARM_UNWIND),-Cforce-unwind-tables=y)
