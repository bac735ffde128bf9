# SPDX-License-Identifier: GPL-2.0-only

rust-target := riscv64imac-unknown-none-elf
rust-cpu := generic-rv64
rust-features := +m +a $(if $(call set,RISCV_ISA_C),+c)
clang-target := riscv64-linux-gnu
rust-flags += $(if $(call set,RELOCATABLE),-Crelocation-model=pie)
rust-flags += $(if $(call set,SHADOW_CALL_STACK),-Zsanitizer=shadow-call-stack)
