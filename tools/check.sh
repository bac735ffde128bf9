#!/usr/bin/env bash
# Runs the checks, each even if an earlier one failed, and ends with their totals.
# Usage: check.sh lint | test | cargo-tests | test-all
set -uo pipefail
cd "$(dirname "$0")/.." || exit 2

# shellcheck source=tools/parts.sh
. tools/parts.sh

cargo_test() {
	cargo test --quiet --locked --workspace --no-fail-fast "$@"
}

perf-regs() {
	"${CARGO_TARGET_DIR:-target}/debug/perf-regs" "$@"
}

# The names of the workspace's test programs.
test_programs() {
	cargo metadata --no-deps --format-version 1 |
		jq --raw-output '[.packages[].targets[] | select(.kind == ["test"]).name] | unique[]'
}

# A hash of the tools' versions, and of the project's files but for those that match a pattern.
hash_without() {
	local pattern left_out=()

	for pattern in ./target ./.git "$@"; do
		left_out+=(-path "$pattern" -prune -o)
	done
	{
		find . "${left_out[@]}" -type f -print0 | sort --zero-terminated | xargs --null sha256sum
		dpkg-query --show 'linux-*' 'qemu-*' 'gcc*' 'rust*' bindgen
		rustc --version
	} 2>&1 | sha256sum
}

# cargo fmt does not find a module that a macro or a build script declares.
format_of_registered_modules() {
	find . \( -name target -o -name bindings \) -prune -o -name '*.rs' -exec rustfmt --check --edition 2024 {} +
}

lint() {
	check cargo fmt --all --check
	check format_of_registered_modules
	check cargo clippy --quiet --locked --workspace --all-targets -- --deny warnings
	check shellcheck .ci/run tools/*.sh kernel-build/kbuild/*.sh {cli,unwind}/tests/programs/*.sh
	if command -v actionlint >/dev/null; then
		check actionlint .github/workflows/*.yml
	else
		skip "actionlint is not installed, and neither is micromamba to fetch it"
	fi
}

# The ignored tests are those that need a kernel's source or a guest. They include clippy on the
# kernel's Rust, and checkpatch on the C and the patches.
cargo_tests() {
	local program

	for program in $(test_programs); do
		check cargo_test --test "$program" -- --include-ignored --skip extended_
	done
	check cargo_test --lib --bins -- --include-ignored --skip extended_
	check cargo_test --doc
}

# "compare" runs the whole suite on both of its kernels, and fails if ours does.
suites() {
	local target

	for target in x86_64 arm64 i386 mips64el; do
		check perf-regs test "$target" --stress 3
	done
	check perf-regs compare mips
	check perf-regs test mips --filter stress --stress 3
}

# An image comes with no source, so the suite gives it the perf of Linux 6.12.
new_perf_on() {
	perf-regs test "$1" --filter 'perf_*' --image "$(perf-regs build "$@")"
}

long_mix_on() {
	perf-regs run "$1" -- "$(perf-regs probe "$1")" --filter record_mix --records 100000 --seed 2
}

# One kernel has all three, since each takes a whole build. CONFIG_RUST needs a newer bindgen than Debian's.
llvm_rust_and_realtime() {
	PATH=/usr/lib/llvm-19/bin:$PWD/target/bindgen/bin:$PATH perf-regs test x86_64 --flavor llvm --stress 10 \
		--config qemu-tests/configs/kernel-rust.config --config qemu-tests/configs/realtime.config
}

# Usage: with_fragment NAME TARGET [OPTION...]
with_fragment() {
	PATH=/usr/lib/llvm-19/bin:$PATH perf-regs test --config "qemu-tests/configs/$1.config" "${@:2}"
}

# Between two kernels that have nothing in common. Their images stay in the cache.
done_with_builds() {
	wait
	perf-regs clean --other-builds
}

# A kernel for every target, version and flavor would take days. The README lists those that are booted.
extended_suites() {
	local target version old=--kernel-src=/usr/src/linux-source-6.1.tar.xz

	for target in $(perf-regs targets | awk 'NR > 1 { print $1 }'); do
		check perf-regs compare "$target"
		check perf-regs test "$target" --filter stress --stress 3
		check long_mix_on "$target"
	done
	for target in x86_64 arm64; do
		check perf-regs test "$target" --flavor hardened
	done
	check perf-regs test x86_64 --flavor debug --stress 10
	done_with_builds
	for target in x86_64 mips; do
		check perf-regs test "$target" "$old"
		check new_perf_on "$target" "$old"
	done
	for target in riscv64 ppc64le s390x; do
		check perf-regs test "$target" "$old"
	done
	for target in i386 arm64 mips64el; do
		check perf-regs test "$target" "$old" --flavor debug --stress 10
		[[ $target == arm64 ]] || check new_perf_on "$target" "$old" --flavor debug
		done_with_builds
	done
	check perf-regs test arm "$old" --flavor debug
	for version in 6.18 7.3; do
		for target in x86_64 arm64 mips; do
			check perf-regs test "$target" --kernel-version "$version"
		done
		[[ $version != 7.3 ]] || check perf-regs compare x86_64 --kernel-version "$version"
		done_with_builds
	done
	for target in arm ppc64le s390x; do
		check perf-regs test "$target" --kernel-version 7.3
	done
	done_with_builds
	check with_fragment thumb2 arm
	check with_fragment hardening x86_64 --flavor hardened
	check with_fragment android arm64 --kernel-version 7.3 --flavor llvm
	check with_fragment shadow-stack riscv64 --kernel-version 7.3 --flavor llvm
	check with_fragment cfi x86_64 --flavor llvm
	done_with_builds
	check llvm_rust_and_realtime
	# The test of their modules needs these two build folders.
	for target in x86_64 arm64; do
		check perf-regs test "$target" --flavor debian
	done
}

# Each is a part of its own, so that one that has passed is not run again.
extended_cargo_tests() {
	local program name

	for program in $(test_programs); do
		for name in $(cargo_test --test "$program" -- --ignored --list extended_ | sed -n 's/: test$//p'); do
			if [[ $name == *firefox_profiler* && ! -x target/node/bin/profiler-cli ]]; then
				skip "profiler-cli is not installed, and neither is micromamba to fetch Node.js for it"
			else
				PATH=$PWD/target/node/bin:/usr/lib/llvm-19/bin:$PATH check cargo_test --test "$program" -- --ignored --exact "$name"
			fi
		done
	done
	check cargo_test --lib --bins -- --ignored --test-threads=1 extended_
	check cargo bench --quiet --locked --package perf-regs-unwind --bench scale
	done_with_builds
}

test_all() {
	local everything

	memory=${CARGO_TARGET_DIR:-target}/passed
	mkdir -p "$memory"
	everything=$(hash_without)
	inputs=$everything
	lint
	cargo_tests
	# The suite reads no recording, manual or test program.
	inputs=$(hash_without ./docs ./unwind ./perf-data './*.md' './*/tests' ./tools ./.github)
	suites
	# From here on, a part takes both cores or must have the machine to itself.
	wait
	lanes=1
	extended_suites
	inputs=$everything
	extended_cargo_tests
}

[[ ${1-} == lint ]] || cargo_test --no-run || exit
case ${1-} in
lint) lint ;;
cargo-tests) cargo_tests ;;
test)
	suites
	lint
	cargo_tests
	;;
test-all) test_all ;;
*) echo "Usage: $0 lint | test | cargo-tests | test-all" >&2 && exit 2 ;;
esac
conclude
