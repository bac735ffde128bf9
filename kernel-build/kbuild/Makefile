# SPDX-License-Identifier: GPL-2.0-only
#
# The Rust register backends: C glue, generated bindings, and one Rust object.

# $(src) is relative to the source tree before 6.10, and includes it since.
here := $(srctree)/$(obj)
arch := arch/$(SRCARCH)

obj-y += helpers.o params.o rust.o stack.o $(arch)/helpers.o
obj-$(CONFIG_PERF_REGS_RUST_VECTORS) += $(arch)/vectors.o

# Structs that Rust only points to, and types that it needs although no function names them.
opaque := task_struct perf_event perf_buffer perf_raw_record perf_sample_weight perf_mem_data_src
bindgen-types := perf_event_[a-z0-9]+_regs

include $(here)/Makefile.features
ccflags-y += $(perf-regs-features)

include $(here)/Makefile.flags
include $(here)/Makefile.rules

$(obj)/bindings_generated.rs: private bindgen-flags = $(addprefix --opaque-type ,$(opaque)) \
	--allowlist-function 'perf_regs?_.*|perf_simd_reg_validate|perf_get_regs_user|perf_output_skip' \
	$(patsubst %,--allowlist-type '%',$(bindgen-types))

# The kernel does not use this one. The host tests keep a copy of it.
always-y += pt_regs_generated.rs
$(obj)/pt_regs_generated.rs: private bindgen-flags = --allowlist-type pt_regs \
	$(addprefix --opaque-type ,$(opaque))

$(obj)/bindings_generated.rs $(obj)/pt_regs_generated.rs: $(here)/$(arch)/helpers.h FORCE
	$(call if_changed_dep,bindgen)

quiet_cmd_layout = GEN     $@
      cmd_layout = { \
	sed -n 's/^[[:space:]]*\.ascii[[:space:]]*"->\(.*\)".*/\1/p' $(filter %.s,$^) | tr -d '$$$(pound)' | tr '<>' '{}'; \
	echo 'pub const REGISTERS: &[(&str, u32)] = &['; \
	tr -d ' \n' < $(obj)/bindings_generated.rs | tr ';' '\n' | \
	sed -n '/MAX:/d; s/.*constPERF_REG_[A-Z0-9]*_\([A-Z0-9_]*\):[a-z_0-9]*=\([0-9]*\)$$/("\1", \2),/p'; \
	echo '];'; } > $@

$(obj)/layout_generated.rs: $(obj)/layout.s $(obj)/$(arch)/layout.s $(obj)/bindings_generated.rs FORCE
	$(call if_changed,layout)

quiet_cmd_architecture = GEN     $@
      cmd_architecture = { \
	echo '$(pound)[path = "$(abspath $(here)/$(arch))/backend.rs"] pub mod $(SRCARCH);'; \
	echo 'use $(SRCARCH) as native;'; } > $@

$(obj)/architectures_generated.rs: FORCE
	$(call if_changed,architecture)

generated := architectures_generated.rs bindings_generated.rs layout_generated.rs
targets += layout.s $(arch)/layout.s $(generated)

# Crates: $(call crate,NAME,ROOT FILE,DEPENDENCIES[,FLAGS OF A CRATE THAT IS NOT OURS])

$(call crate,static_assertions,$(here)/vendor/static_assertions/src/lib.rs,,--edition=2015)
$(call crate,perf_regs_uapi,$(here)/uapi/lib.rs)
$(call crate,perf_regs_core,$(here)/core/lib.rs,perf_regs_uapi)
$(call crate,perf_regs_arch,$(here)/arch/lib.rs,perf_regs_core perf_regs_uapi static_assertions)
$(obj)/libperf_regs_arch.rlib: $(addprefix $(obj)/,$(generated))

leaf-crates := perf_regs_arch

# Only the trees that the test suite builds have this file.
-include $(here)/kunit/Makefile.kunit

$(call object,rust.o,$(here)/leaf/lib.rs,$(leaf-crates))
