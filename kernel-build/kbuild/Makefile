# SPDX-License-Identifier: GPL-2.0-only
#
# The Rust register backends: C glue, generated bindings, and one Rust object.

obj-y += helpers.o params.o rust.o stack.o

# $(src) is relative to the source tree before 6.10, and includes it since.
here := $(srctree)/$(obj)

include $(here)/Makefile.flags
include $(here)/Makefile.rules
ifdef CONFIG_PERF_REGS_RUST_LBR
include $(here)/Makefile.lbr
endif

# Bindings. Structs that Rust only points to are opaque.

opaque := fred_.s task_struct perf_event perf_event_pmu_context perf_buffer perf_raw_record \
	perf_sample_weight perf_mem_data_src

$(obj)/bindings_generated.rs: private bindgen-flags = $(addprefix --opaque-type ,$(opaque)) \
	--allowlist-function 'perf_regs?_.*|perf_get_regs_user|perf_output_skip' \
	--allowlist-type 'x86_perf_regs|perf_event_(x86|arm|mips)_regs'

# The kernel does not use this one. The host tests keep a copy of it.
always-y += pt_regs_generated.rs
$(obj)/pt_regs_generated.rs: private bindgen-flags = --allowlist-type pt_regs --opaque-type fred_.s

$(obj)/bindings_generated.rs $(obj)/pt_regs_generated.rs: $(here)/helpers.h FORCE
	$(call if_changed_dep,bindgen)

quiet_cmd_layout = GEN     $@
      cmd_layout = { \
	sed -n 's/^[[:space:]]*\.ascii[[:space:]]*"->\(.*\)".*/\1/p' $< | tr -d '$$$(pound)' | tr '<>' '{}'; \
	echo 'pub const REGISTERS: &[(&str, u32)] = &['; \
	tr -d ' \n' < $(obj)/bindings_generated.rs | tr ';' '\n' | \
	sed -n '/MAX:/d; s/.*constPERF_REG_[A-Z0-9]*_\([A-Z0-9]*\):[a-z_0-9]*=\([0-9]*\)$$/("\1", \2),/p'; \
	echo '];'; } > $@

$(obj)/layout_generated.rs: $(obj)/layout.s $(obj)/bindings_generated.rs FORCE
	$(call if_changed,layout)

generated := bindings_generated.rs layout_generated.rs
targets += layout.s $(generated)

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
