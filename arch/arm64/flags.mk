# SPDX-License-Identifier: GPL-2.0-only

rust-target := aarch64-unknown-none-softfloat
rust-cpu := generic
rust-features := +v8a -neon
clang-target := aarch64-linux-gnu
ifdef CONFIG_ARM64_BTI_KERNEL
rust-flags += -Zbranch-protection=bti,pac-ret
else ifdef CONFIG_ARM64_PTR_AUTH_KERNEL
rust-flags += -Zbranch-protection=pac-ret
endif
ifdef CONFIG_SHADOW_CALL_STACK
rust-flags += -Zfixed-x18 $(if $(call set,DYNAMIC_SCS),,-Zsanitizer=shadow-call-stack)
endif
# At boot, the kernel finds in these tables the instructions that it turns into a shadow call stack's.
ifdef CONFIG_UNWIND_TABLES
rust-flags += -Cforce-unwind-tables=y -Zuse-sync-unwind=n -Zllvm_module_flag=uwtable:u32:2:max
rust-unwanted := .comment
endif
