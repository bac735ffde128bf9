#!/usr/bin/env bash
# Builds the Debian package, and prints its path.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

cargo build --release --locked --package perf-regs >&2
out=${CARGO_TARGET_DIR:-target}
command=$out/release/perf-regs
version=$("$command" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
root=$out/deb
rm -rf "$root"

put() {
	install -D --mode=644 /dev/stdin "$root/$1"
}

install -D --strip "$command" "$root/usr/bin/perf-regs"
"$command" manual | gzip -9n | put usr/share/man/man1/perf-regs.1.gz
"$command" completions bash | put usr/share/bash-completion/completions/perf-regs
"$command" completions zsh | put usr/share/zsh/vendor-completions/_perf-regs
"$command" completions fish | put usr/share/fish/vendor_completions.d/perf-regs.fish
cat packaging/copyright LICENSE-MIT | put usr/share/doc/perf-regs/copyright
cp -r README.md docs "$root/usr/share/doc/perf-regs/"

sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/" \
	-e "s/@MAINTAINER@/$(sed -n 's/^Signed-off-by: //p' kernel-build/patches/0002-*.patch)/" \
	-e "s/@TOOLS@/$("$command" doctor all --packages --all | sed 's/ /, /g')/" packaging/control | put DEBIAN/control

package=$out/perf-regs_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >&2
realpath "$package"
