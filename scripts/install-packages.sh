#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a make target needs. None of them starts a service.
# Usage: install-packages.sh SET, where SET is one of the cases below
set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

wanted=(binutils gcc libc6-dev libblkid-dev libclang-dev pkg-config)
case ${1:-} in
  build) ;;
  packages) wanted+=(git jq rpm xz-utils) ;;
  cross) wanted+=(debian-archive-keyring mmdebstrap "gcc-$(other_architecture | tr _ -)-linux-gnu") ;;
  cross-test) wanted+=(qemu-user) ;;
  package-test) wanted+=(cpio fish git groff-base iproute2 lintian man-db mandoc rpmlint strace zsh) ;;
  bench) wanted+=(curl hyperfine jq time) ;;
  cloud) wanted+=(debian-archive-keyring dosfstools e2fsprogs fdisk libudev-dev mmdebstrap mtools procps syslinux
    syslinux-common) ;;
  python) wanted=(python3-venv) ;;
  download) wanted=(ca-certificates curl) ;;
  check) wanted+=(cryptsetup-bin dosfstools e2fsprogs fdisk g++ genisoimage libudev-dev mtools python3-yaml shellcheck
    bsdutils systemd xfsprogs) ;;
  node-ip) wanted+=(iproute2 libudev-dev) ;;
  cloud-conf) wanted+=(ca-certificates curl golang-go golang-gopkg-gcfg.v1-dev iproute2 libudev-dev python3-venv) ;;
  examples) wanted+=(ca-certificates curl gettext-base iproute2 libudev-dev python3-{configobj,jinja2,jsonpatch,jsonschema}
    python3-{netifaces,oauthlib,requests,serial,venv,yaml}) ;;
  guest) wanted+=(ca-certificates curl debian-archive-keyring dosfstools e2fsprogs fdisk genisoimage iproute2 libudev-dev mtools
    ansible-core mmdebstrap openssh-client qemu-system-x86) ;;
  arm64-guest) wanted+=(cpio kmod qemu-efi-aarch64 qemu-system-arm xz-utils) ;;
  *) fail "$0 has no set of packages called \"${1:-}\"" ;;
esac

if ! command -v apt-get >/dev/null; then
  echo "no apt-get here, so assuming that the equivalents of these are installed: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

as_root apt-get update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
