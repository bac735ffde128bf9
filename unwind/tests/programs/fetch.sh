#!/usr/bin/env bash
# Makes FOLDER with files from Debian's archive, unless it exists. A private apt fetches them from the
# machine's mirror, so the machine's own set-up is only read.
# Usage: fetch.sh FOLDER sources PACKAGE...    the source packages of the machine's release
#        fetch.sh FOLDER backport PACKAGE      the contents of a newer binary package
set -euo pipefail

folder=$(realpath -m "$1") kind=$2
shift 2
[[ ! -e $folder ]] || exit 0

release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # apt expands it.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' "Release: $release" | sed -n 1p)
mkdir -p "$(dirname "$folder")"
apt=$(mktemp -d "$folder.XXXXXX")
trap 'rm -r "$apt"' EXIT
mkdir -p "$apt"/{lists/partial,none,files}
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$apt/apt.conf"
cd "$apt/files"

private_apt() {
	apt-get -qq -c "$apt/apt.conf" -o Dir::Etc::sourcelist="$apt/sources.list" -o Dir::Etc::sourceparts="$apt/none" \
		-o Dir::State::lists="$apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$apt" "$@"
}

use() {
	echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >"$apt/sources.list"
	private_apt update
}

if [[ $kind == sources ]]; then
	use deb-src "$release"
	private_apt source --download-only --only-source "$@"
else
	use deb "$release-backports"
	private_apt download "$1"
	dpkg-deb --extract ./*.deb .
	rm ./*.deb
fi
[[ -e $folder ]] || mv "$apt/files" "$folder"
