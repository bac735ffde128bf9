# Each goal installs what it lacks from Debian, then calls cargo. README.md describes them.

TARGET ?= x86_64

# For what Debian does not have.
export PATH := $(PATH):$(CURDIR)/target/tools/bin

.PHONY: run test test-all lint bindings planted-faults bench deb

run:
	@tools/setup.sh run '$(TARGET)'
	@cargo run --quiet --locked --package perf-regs -- run '$(TARGET)'

test lint:
	@tools/setup.sh test
	@tools/check.sh $@

test-all:
	@tools/setup.sh test-all
	@tools/check.sh $@

bindings:
	@tools/setup.sh run all
	PERF_REGS_UPDATE_BINDINGS=1 cargo test --locked --package perf-regs-harness --test kernel_side -- --ignored bindings

planted-faults:
	@tools/setup.sh test
	cargo run --locked --package perf-regs-harness --example planted_faults

bench:
	@tools/setup.sh test
	@tools/setup.sh run all
	cargo run --quiet --locked --package perf-regs -- bench all
	cargo bench --quiet --locked --package perf-regs-oracle --bench dump
	cargo bench --quiet --locked --package perf-regs-unwind --bench scale

deb:
	@tools/setup.sh cargo
	@tools/deb.sh
