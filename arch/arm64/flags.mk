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
rust-flags += $(if $(call set,SHADOW_CALL_STACK),-Zfixed-x18 -Zsanitizer=shadow-call-stack)
