#!/usr/bin/env bash
# Prints a folder with Debian 12's glibc and libblkid for another architecture, and unpacks them if need be.
# The cross compiler's own glibc will not do: it gets no security updates, and ours is linked in.
# Usage: find-sysroot.sh amd64|arm64
set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

sysroot=$cache/sysroot-$1
if [ ! -d "$sysroot" ]; then
  echo "unpacking Debian's $1 libraries into $sysroot" >&2
  work=$(mktemp -d "$sysroot.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  chmod 755 "$work"
  # Nothing is installed, so there is no dpkg database, and the hook notes each package's source for the notices.
  # shellcheck disable=SC2016 # The hook's shell and dpkg-deb expand these.
  mmdebstrap --quiet --mode=chrootless --variant=extract --architectures="$1" --include=libblkid-dev,libc6-dev \
    --skip=check/qemu,check/chrootless --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --extract-hook='for deb in "$1"/var/cache/apt/archives/*.deb; do
      dpkg-deb --show --showformat "\${Package} \${source:Package} \${source:Version}\n" "$deb"; done >"$1/sources"' \
    bookworm "$work/root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >&2
  mv "$work/root" "$sysroot"
fi
echo "$sysroot"
