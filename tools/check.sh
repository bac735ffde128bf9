#!/usr/bin/env bash
# Runs the checks, each even if an earlier one failed, and ends with their totals.
# Usage: check.sh lint | test | test-all
set -uo pipefail
cd "$(dirname "$0")/.." || exit 2

passed=0 failed=0 skipped=0 failures=()
log=$(mktemp)
trap 'rm -f "$log"' EXIT

# The failed cases in the log. Those of the suite come with all that they said, which is indented.
failed_cases() {
	awk '/^FAIL / { print; within = 1; next }
		within && /^        / { print; next }
		{ within = 0 }
		/^---- .* stdout ----$/' "$log"
}

# Runs a command and adds the counts that it prints. One that prints none counts as one check.
check() {
	local status p f s start=$SECONDS

	echo "=== $*"
	"$@" 2>&1 | tee "$log"
	status=$?
	read -r p f s < <(awk '
		/^test result: /                                  { p += $4; f += $6; s += $8 }
		/^[0-9]+ passed, [0-9]+ failed, [0-9]+ skipped$/  { p += $1; f += $3; s += $5 }
		END                                               { print p + 0, f + 0, s + 0 }' "$log")
	if ((status != 0)) && grep -q "^perf-regs: Debian's mirror does not have" "$log"; then
		echo "=== skipped: the mirror no longer has that kernel"
		s=1
	elif ((status != 0)); then
		failures+=("$*$(failed_cases | sed '1s/^/\n    /; 2,$s/^/    /')")
		((f > 0)) || f=1
	elif ((p + s == 0)); then
		p=1
	fi
	((passed += p, failed += f, skipped += s))
	echo "=== $((SECONDS - start)) s"
}

perf-regs() {
	cargo run --quiet --locked --package perf-regs -- "$@"
}

# cargo fmt does not find a module that a macro or a build script declares.
format_of_registered_modules() {
	find . \( -name target -o -name bindings \) -prune -o -name '*.rs' -exec rustfmt --check --edition 2024 {} +
}

lint() {
	check cargo fmt --all --check
	check format_of_registered_modules
	check cargo clippy --quiet --locked --workspace --all-targets -- --deny warnings
	check shellcheck .ci/run tools/*.sh cli/tests/programs/*.sh
	if command -v actionlint >/dev/null; then
		check actionlint .github/workflows/*.yml
	else
		echo "=== skipped: actionlint is not installed, and neither is micromamba to fetch it"
		((skipped += 1))
	fi
}

# The ignored tests are those that need a kernel's source or a guest. They include clippy on the
# kernel's Rust, and checkpatch on the C and the patches.
tests() {
	check perf-regs test --stress 3
	check perf-regs compare mips
	check cargo test --quiet --locked --workspace --no-fail-fast -- --include-ignored --skip extended_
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

# A kernel for every target, version and flavor would take days. The README lists those that are booted.
extended_tests() {
	local target version old=--kernel-src=/usr/src/linux-source-6.1.tar.xz

	check perf-regs compare all
	for target in $(perf-regs targets | awk 'NR > 1 { print $1 }'); do
		check perf-regs test "$target" --stress 3
		check long_mix_on "$target"
	done
	check perf-regs test x86_64 arm64 --flavor hardened
	check perf-regs test x86_64 --flavor debug --stress 10
	check perf-regs test x86_64 mips "$old"
	check perf-regs test i386 arm64 mips64el "$old" --flavor debug --stress 10
	for version in 6.18 7.3; do
		check perf-regs test x86_64 arm64 mips --kernel-version "$version"
	done
	check perf-regs compare x86_64 --kernel-version 7.3
	check perf-regs test x86_64 arm64 --flavor debian
	check llvm_rust_and_realtime
	for target in x86_64 mips; do
		check new_perf_on "$target" "$old"
	done
	for target in i386 mips64el; do
		check new_perf_on "$target" "$old" --flavor debug
	done
	check cargo test --quiet --locked --workspace --no-fail-fast -- --ignored --test-threads=1 extended_ --skip firefox_profiler
	if [[ -x target/node/bin/profiler-cli ]]; then
		check env PATH="$PWD/target/node/bin:$PATH" cargo test --quiet --locked --workspace -- --ignored firefox_profiler
	else
		echo "=== skipped: profiler-cli is not installed, and neither is micromamba to fetch Node.js for it"
		((skipped += 1))
	fi
	check cargo bench --quiet --locked --package perf-regs-unwind --bench scale
}

lint
[[ $1 == lint ]] || tests
[[ $1 != test-all ]] || extended_tests

((failed == 0)) || printf 'Failed: %s\n' "${failures[@]}"
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
