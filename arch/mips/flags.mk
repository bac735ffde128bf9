# SPDX-License-Identifier: GPL-2.0-only

mips-release := $(if $(call set,CPU_MIPSR6),r6,$(if $(call set,CPU_MIPSR1),,r2))
rust-cpu := mips$(if $(call set,64BIT),64,32)$(mips-release)
# Not +sym32, with which LLVM cannot assemble a call to memcpy().
rust-features := +$(rust-cpu) +soft-float +noabicalls $(if $(call set,CPU_MICROMIPS),+micromips)
rust-target := mips$(if $(call set,64BIT),64)$(if $(call set,CPU_LITTLE_ENDIAN),el)-unknown-linux-gnu$(if $(call set,64BIT),abi64)
clang-target := $(rust-target)
# The kernel unwinds by reading prologues, and looks no further than a function's first return.
$(obj)/rust.o: private rust-flags += -Cllvm-args=-enable-shrink-wrap=false
