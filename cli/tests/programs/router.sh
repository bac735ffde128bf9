#!/usr/bin/env bash
# Builds what a MIPS router without an FPU runs: BusyBox and Dropbear, static, on musl with soft float.
# Usage: router.sh FOLDER
# They go to FOLDER/bin, and FOLDER/cc compiles more. What FOLDER already has is not built again.
set -euo pipefail

mkdir -p "$1"
folder=$(realpath "$1") triple=mips-linux-gnu
applets=(ASH CHMOD FEATURE_FANCY_HEAD HEAD IFCONFIG MKDIR MOUNT NC RM UNAME ASH_PRINTF ASH_TEST ASH_ECHO)
[[ ! -e $folder/bin ]] || exit 0

# Unpacks a source package, and goes there.
unpack() {
	mkdir -p "$folder/build/$1"
	cd "$folder/build/$1"
	tar -xf "$folder/sources/$1_"*.orig.tar.*[^c] --strip-components=1
}

"$(dirname "$0")/../../../unwind/tests/programs/fetch.sh" "$folder/sources" sources musl busybox dropbear

unpack musl
./configure --prefix="$folder/musl" --target=$triple --disable-shared CFLAGS='-Os -msoft-float'
make -j"$(nproc)" install-libs install-headers
sh tools/musl-gcc.specs.sh "$folder/musl/include" "$folder/musl/lib" none >"$folder/specs"
# Debian's libgcc is marked as hard float. The kernel's headers lie among glibc's, which musl's hide.
printf '#!/bin/sh\nexec %s "$@"\n' "$triple-gcc -specs='$folder/specs' -msoft-float -static -no-pie \
	-Wl,--no-warn-mismatch -idirafter /usr/$triple/include" >"$folder/cc"
chmod +x "$folder/cc"

unpack busybox
make allnoconfig HOSTCFLAGS=-O0
for option in "${applets[@]}" BUSYBOX FEATURE_INSTALLER LFS; do
	sed -i "s/^# CONFIG_$option is not set/CONFIG_$option=y/" .config
done
make oldconfig HOSTCFLAGS=-O0 < <(yes '')
make -j"$(nproc)" busybox HOSTCFLAGS=-O0 CROSS_COMPILE=$triple- CC="$folder/cc"

unpack dropbear
echo '#define DROPBEAR_SVR_PASSWORD_AUTH 0' >localoptions.h
./configure --host=$triple CC="$folder/cc" CFLAGS=-O1 --disable-{zlib,harden,lastlog,utmp,utmpx,wtmp,wtmpx}
make -j"$(nproc)" PROGRAMS=dropbear

install -D --target-directory="$folder/build/bin" "$folder"/build/{busybox/busybox,dropbear/dropbear}
mv "$folder/build/bin" "$folder/bin"
rm -r "$folder/build"
