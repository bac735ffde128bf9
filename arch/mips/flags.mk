# SPDX-License-Identifier: GPL-2.0-only

# The object is built for release 1 or 2 of the ISA, with no workaround for older CPUs' errata.
unsupported += CPU_MICROMIPS CPU_MIPSR6
unsupported += $(if $(call set,CPU_MIPSR1 CPU_MIPSR2 CPU_MIPSR5 CPU_MIPSR6),,\
	$(patsubst CONFIG_SYS_HAS_%,%,$(filter CONFIG_SYS_HAS_CPU_%,$(.VARIABLES))))
rust-cpu := mips$(if $(call set,64BIT),64,32)$(if $(call set,CPU_MIPSR1),,r2)
# Not +sym32, with which LLVM cannot assemble a call to memcpy().
rust-features := +$(rust-cpu) +soft-float +noabicalls
rust-target := mips$(if $(call set,64BIT),64)$(if $(call set,CPU_LITTLE_ENDIAN),el)-unknown-linux-gnu$(if $(call set,64BIT),abi64)
clang-target := $(rust-target)
# The kernel unwinds by reading prologues, and looks no further than a function's first return.
$(obj)/rust.o: private rust-flags += -Cllvm-args=-enable-shrink-wrap=false
