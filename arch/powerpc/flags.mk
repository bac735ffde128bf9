# SPDX-License-Identifier: GPL-2.0-only

unsupported += PPC32 CPU_BIG_ENDIAN PPC_KERNEL_PCREL
rust-target := powerpc64le-unknown-linux-gnu
rust-cpu := pwr8
rust-features := -altivec -vsx -mma -hard-float
clang-target := powerpc64le-linux-gnu
# Otherwise a kernel for gcc shows bindgen an assembler constraint that clang lacks.
clang-flags := -DCONFIG_CC_IS_CLANG=1
