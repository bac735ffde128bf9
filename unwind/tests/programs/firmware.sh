#!/usr/bin/env bash
# Builds musl and a small BusyBox from Debian's sources with OpenWrt's options, and with -g.
# Usage: firmware.sh FOLDER NAME TRIPLE 'OPTIONS OF BOTH' 'OPTIONS OF BUSYBOX ALONE'
# The files go to FOLDER/NAME/root. What FOLDER already has is not fetched or built again.
set -euo pipefail

mkdir -p "$1"
folder=$(realpath "$1") name=$2 triple=$3
common="-Os -g -pipe -fno-caller-saves -fno-plt $4"
applets=(AWK EXPR GREP GUNZIP GZIP LS MD5SUM PRINTF SED SHA256SUM SORT FEATURE_SORT_BIG)
out=$folder/$name
musl=$folder/musl-$triple${4// /}
[[ ! -e $out/root ]] || exit 0

# Unpacks a source package, and goes there.
unpack() {
	mkdir -p "$out/$1"
	cd "$out/$1"
	tar -xf "$folder/sources/$1_"*.orig.tar.*[^c] --strip-components=1
}

build_musl() {
	unpack musl
	./configure --prefix="$musl" --syslibdir="$musl/lib" --target="$triple" --disable-static CFLAGS="$common"
	make -j"$(nproc)" install-libs install-headers
	sh tools/musl-gcc.specs.sh "$musl/include" "$musl/lib" /lib/libc.so >"$musl/specs"
}

build_busybox() {
	local option

	unpack busybox
	make allnoconfig HOSTCFLAGS=-O0
	for option in "${applets[@]}" BUSYBOX SHOW_USAGE LFS PIE; do
		sed -i "s/^# CONFIG_$option is not set/CONFIG_$option=y/" .config
	done
	sed -i 's/^CONFIG_SH_IS_ASH=y/# CONFIG_SH_IS_ASH is not set/; s/^# CONFIG_SH_IS_NONE is not set/CONFIG_SH_IS_NONE=y/' .config
	make oldconfig HOSTCFLAGS=-O0 < <(yes '')
	# The kernel's headers lie among glibc's, which musl's hide.
	make -j"$(nproc)" busybox_unstripped HOSTCFLAGS=-O0 CROSS_COMPILE="$triple-" CC="$triple-gcc -specs=$musl/specs" \
		EXTRA_CFLAGS="$common $1 -fstack-protector -idirafter /usr/$triple/include -idirafter /usr/include/$triple -idirafter /usr/include" \
		EXTRA_LDFLAGS="-Wl,-z,now -Wl,-z,relro"
}

"$(dirname "$0")/fetch.sh" "$folder/sources" sources musl busybox
[[ -e $musl/specs ]] || build_musl
build_busybox "$5"
install -D "$musl/lib/libc.so" "$out/new/lib/libc.so"
install -D "$out/busybox/busybox_unstripped" "$out/new/bin/busybox"
mv "$out/new" "$out/root"
rm -rf "$out"/{musl,busybox}
