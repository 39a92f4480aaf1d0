#!/usr/bin/env bash
# Prints a folder with the guest's kernel, initrd and root disk, and builds them if the cache has none.
# Usage: build.sh KUBERNETES_BIN
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/common.sh
. "$here/../../../scripts/common.sh"

kubernetes=$1
packages=(
  systemd systemd-sysv udev dbus kmod procps iproute2 linux-image-amd64 cloud-init openssh-server
  containerd iptables conntrack ethtool curl jq rpm
  e2fsprogs xfsprogs btrfs-progs dosfstools ntfs-3g f2fs-tools squashfs-tools fdisk lvm2 cryptsetup-bin mdadm attr acl
)

key=$({
  find "$here" -type f -print0 | sort -z | xargs -0 cat
  cat "$kubernetes"/{kubelet,kubeadm}
} | sha256sum | cut -c1-16)
image=$cache/guest-$key

if [ ! -d "$image" ]; then
  echo "building the guest image in $image" >&2
  work=$(mktemp -d)
  trap 'as_root rm -rf --one-file-system "$work" "$image.partial"' EXIT
  chmod 755 "$work"
  root=$work/root
  as_root mmdebstrap --quiet --variant=minbase --architectures=amd64 --include="${packages[*]}" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --essential-hook="cp -r --no-preserve=ownership '$here/files/.' \"\$1\"" \
    bookworm "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >&2
  as_root install -m 755 "$kubernetes"/{kubelet,kubeadm} "$root/usr/bin/"
  as_root chroot "$root" /bin/sh -e <"$here/finish.sh" >&2

  mkdir -p "$image.partial"
  as_root cat "$root"/boot/vmlinuz-* | cat >"$image.partial/kernel"
  as_root cat "$root"/boot/initrd.img-* | cat >"$image.partial/initrd"
  truncate --size 4G "$image.partial/root.img"
  as_root mke2fs -q -t ext4 -L root -d "$root" "$image.partial/root.img" >&2
  rm -rf "$cache"/guest-????????????????
  mv "$image.partial" "$image"
fi
echo "$image"
