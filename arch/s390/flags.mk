# SPDX-License-Identifier: GPL-2.0-only

# It is both packed and aligned, which Rust cannot say.
opaque += tpi_info
rust-target := s390x-unknown-none-softfloat
rust-cpu := $(if $(call set,HAVE_MARCH_Z196_FEATURES),z196,z10)
rust-features := +soft-float -vector +backchain
clang-target := s390x-linux-gnu
# The kernel's unwinder looks for the back chain where a packed stack has it.
rust-flags += -Zpacked-stack
ccflags-y += $(call perf-regs-feature,UFPU,arch/s390/include/asm/processor.h,ufpu;)
