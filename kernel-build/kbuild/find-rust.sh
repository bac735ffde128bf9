#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# Prints the sysroot of the first rustc that has the source of its standard library, and is
# new enough. Debian's brings that source along, where rustup's may be unable to fetch it.
#
# Usage: find-rust.sh [OLDEST VERSION]

oldest=${1:-1.95}
unset MAKEFLAGS

for rustc in "${RUSTC:-rustc}" rustc /usr/bin/rustc; do
	sysroot=$("$rustc" --print sysroot 2>/dev/null) || continue
	version=$("$rustc" --version | cut -d' ' -f2)
	if [ -f "$sysroot/lib/rustlib/src/rust/library/core/src/lib.rs" ] &&
		printf '%s\n' "$oldest" "$version" | sort --check=silent --version-sort; then
		echo "$sysroot"
		exit 0
	fi
done

echo "no rustc $oldest or later has its library source: run \`rustup component add rust-src\`," \
	"or \`apt-get install rustc-web cargo-web rust-web-src\`" >&2
exit 1
