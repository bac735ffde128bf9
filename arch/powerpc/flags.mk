# SPDX-License-Identifier: GPL-2.0-only

rust-target := powerpc64le-unknown-linux-gnu
rust-cpu := pwr8
rust-features := -altivec -vsx -mma -hard-float
clang-target := powerpc64le-linux-gnu
# Otherwise a kernel for gcc shows bindgen an assembler constraint that clang lacks.
clang-flags := -DCONFIG_CC_IS_CLANG=1
ccflags-y += $(call perf-regs-feature,ARCH_MISC_FLAGS,arch/powerpc/include/asm/perf_event_server.h,perf_arch_misc_flags)
