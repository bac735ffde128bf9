# SPDX-License-Identifier: GPL-2.0-only

opaque += fred_.s perf_event_pmu_context
bindgen-types += x86_perf_regs

rust-features := -mmx -sse -sse2 +soft-float
rust-abi-target := x86_64-unknown-none
ifdef CONFIG_X86_64
rust-target := x86_64-unknown-none
rust-cpu := x86-64
clang-target := x86_64-linux-gnu
rust-flags += -Zplt=yes $(call module-flag,override-stack-alignment,8)
else
rust-target := i586-unknown-linux-gnu
rust-cpu := $(if $(call set,X86_CMOV),i686,i486)
clang-target := i386-linux-gnu
rust-cfgs += --cfg kernel_regparm
rust-flags += -Zregparm=3 $(call module-flag,override-stack-alignment,4)
endif
ifneq ($(call mitigation,RETPOLINE),)
rust-features += +retpoline-external-thunk +retpoline-indirect-branches +retpoline-indirect-calls
rust-flags += $(call module-flag,indirect_branch_cs_prefix,1)
endif
rust-features += $(if $(call mitigation,SLS),+harden-sls-ijmp +harden-sls-ret)
rust-flags += $(if $(call mitigation,RETHUNK),-Zfunction-return=thunk-extern)
rust-flags += $(if $(call set,X86_KERNEL_IBT),-Zcf-protection=branch)
rust-flags += $(if $(call set,FINEIBT_BHI),-Zsanitizer-kcfi-arity)
ifdef CONFIG_CALL_PADDING
rust-flags += -Zpatchable-function-entry=$(CONFIG_FUNCTION_PADDING_BYTES),$(CONFIG_FUNCTION_PADDING_BYTES)
endif

ifdef CONFIG_PERF_REGS_RUST_LBR
obj-y += $(arch)/lbr.o
rust-cfgs += --cfg kernel_lbr
endif

# Only the trees that the test suite builds have this option and this file.
ifdef CONFIG_PERF_REGS_LBR_MODEL
CFLAGS_$(arch)/lbr.o += -include $(srctree)/kernel/events/perf_regs_test/lbr_redirect.h
endif
