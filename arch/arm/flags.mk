# SPDX-License-Identifier: GPL-2.0-only

# The object is Arm code for version 7 of the architecture. The kernel's other unwinder wants gcc's
# APCS frames, which rustc cannot make.
unsupported += CPU_BIG_ENDIAN THUMB2_KERNEL UNWINDER_FRAME_POINTER
unsupported += CPU_32v3 CPU_32v4 CPU_32v4T CPU_32v5 CPU_32v6 CPU_32v7M
# With a bare-metal target, LLVM would call __aeabi_memcpy(), which the kernel lacks.
rust-target := armv7-unknown-linux-gnueabi
rust-cpu := generic
rust-features := +v7 +soft-float -neon +strict-align
clang-target := arm-linux-gnueabi
rust-flags += $(if $(call set,ARM_UNWIND),-Cforce-unwind-tables=y)
