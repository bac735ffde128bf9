# SPDX-License-Identifier: GPL-2.0-only

# With a bare-metal target, LLVM would call __aeabi_memcpy(), which the kernel lacks.
rust-target := armv7-unknown-linux-gnueabi
rust-cpu := generic
rust-features := +v7 +soft-float -neon +strict-align
clang-target := arm-linux-gnueabi
rust-flags += $(if $(call set,ARM_UNWIND),-Cforce-unwind-tables=y)
