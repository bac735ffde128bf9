#!/usr/bin/env bash
# Installs what is missing, and nothing else.
# Usage: setup.sh cargo | run TARGET... | test | test-all
set -euo pipefail
cd "$(dirname "$0")/.."

updated=no

install_packages() {
	local package missing=() as_root=()

	for package in "$@"; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || as_root=(sudo)

	echo "Installing ${missing[*]}"
	[[ $updated == yes ]] || "${as_root[@]}" apt-get --quiet update
	updated=yes
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
}

# Adds rustup components. It fails without rustup, or where rustup cannot download.
add_components() {
	command -v rustup >/dev/null && timeout 120 rustup --quiet component add "$@"
}

cargo_is_new_enough() {
	local wanted found

	wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
	found=$(cargo --version 2>/dev/null | cut -d' ' -f2) &&
		printf '%s\n' "$wanted" "$found" | sort --check=silent --version-sort
}

setup_cargo() {
	command -v cc >/dev/null || install_packages gcc libc6-dev
	cargo_is_new_enough || install_packages rustc-web cargo-web ca-certificates
	cargo_is_new_enough || {
		echo "$(command -v cargo) is too old: run 'rustup update', or put /usr/bin first on PATH" >&2
		exit 2
	}
}

setup_targets() {
	local packages

	cargo build --locked --package perf-regs
	packages=$(cargo run --quiet --locked --package perf-regs -- doctor --packages "$@")
	if [[ $packages == *rust-web-src* ]] && add_components rust-src; then
		packages=$(cargo run --quiet --locked --package perf-regs -- doctor --packages "$@")
	fi
	# shellcheck disable=SC2086 # It is a list of words.
	install_packages $packages
}

setup_checks() {
	install_packages shellcheck jq linux-source-6.1 linux-perf git gdb-multiarch strace golang-go musl-tools dwz g++
	# The single-stepping test.
	install_packages qemu-user libboost-context1.74.0
	# For root file systems as users pack them.
	install_packages openssh-client openssh-server busybox-static
	install_packages bzip2 zstd lz4 cpio squashfs-tools e2fsprogs
	# For the places that names come from.
	install_packages debuginfod iproute2 zip
	cargo clippy --version >/dev/null 2>&1 || add_components clippy || install_packages rust-web-clippy
	cargo fmt --version >/dev/null 2>&1 || add_components rustfmt || install_packages rustfmt-web
	# The kernel's Rust is linted by the clippy of the compiler that builds it.
	[[ -d $(rustc --print sysroot)/lib/rustlib/src ]] || install_packages rust-web-clippy
	# Debian has no actionlint, and conda-forge does.
	if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
		timeout 300 micromamba create --quiet --yes --prefix "$PWD/target/tools" --channel conda-forge actionlint ||
			echo "Going on without actionlint"
	fi
}

setup_extended_checks() {
	setup_targets all
	# A target may need Debian's compiler, and so its clippy, where rustup's is older.
	[[ ! -x /usr/bin/rustc ]] || install_packages rust-web-clippy
	# x86_64's defconfig and Debian's configs sign things, and Debian's have BTF.
	install_packages libssl-dev openssl pahole zlib1g-dev
	# For LLVM=1, and for the kernel's own Rust support.
	install_packages clang-19 lld-19 llvm-19
	[[ -x target/bindgen/bin/bindgen ]] || cargo install --quiet --locked --debug --root target/bindgen bindgen-cli@0.72.1
	# The Firefox Profiler's own loader. It needs a newer Node.js than Debian's.
	if [[ ! -x target/node/bin/profiler-cli ]] && command -v micromamba >/dev/null; then
		{
			timeout 300 micromamba create --quiet --yes --prefix "$PWD/target/node" --channel conda-forge 'nodejs>=24' &&
				PATH=$PWD/target/node/bin:$PATH timeout 300 npm install --global --prefix "$PWD/target/node" \
					--ignore-scripts @firefox-devtools/profiler-cli@0.10.0
		} || echo "Going on without profiler-cli"
	fi
	# For a real root file system, and for binaries as other tools make them.
	install_packages mmdebstrap lld mold
	# A service to record. redis-server's own package would start one.
	install_packages redis-tools
	# For the programs of the boards whose CPUs cannot run a target's.
	install_packages gcc-arm-linux-gnueabi libc6-dev-armel-cross
	install_packages gcc-mipsisa64r6el-linux-gnuabi64 libc6-dev-mips64r6el-cross
	# KSTACK_ERASE is a plugin of gcc's.
	install_packages gcc-12-plugin-dev gcc-12-plugin-dev-arm-linux-gnueabi
	# Root tries the installed command as nobody, who cannot read root's rustup.
	((EUID != 0)) || install_packages rustc-web cargo-web rust-web-src
}

exec >&2
setup_cargo
case ${1-} in
cargo) ;;
run) setup_targets "${@:2}" ;;
test | test-all)
	setup_targets
	setup_checks
	[[ $1 == test ]] || setup_extended_checks
	;;
*) echo "Usage: $0 cargo | run TARGET... | test | test-all" && exit 2 ;;
esac
