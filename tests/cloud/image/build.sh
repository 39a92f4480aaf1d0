#!/usr/bin/env bash
# Prints a folder with two disk images for Glance, node.qcow2 and rescue.qcow2, and builds them if the cache has none.
# Both are Debian 13 with cloud-init, containerd and kubeadm, and without novanode.
# Usage: build.sh KUBERNETES_BIN OPENSTACK_ROOT
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/common.sh
. "$here/../../../scripts/common.sh"

kubernetes=$1 openstack=$2
kubelet_unit=$here/../../guest/image/files/usr/lib/systemd/system/kubelet.service
packages=(
  systemd systemd-sysv udev dbus kmod procps iproute2 linux-image-cloud-amd64 cloud-init dhcpcd-base
  openssh-server sudo curl ca-certificates e2fsprogs xfsprogs mdadm containerd iptables
)
# Each option after `quiet` saves time under emulation.
kernel_options='rw console=ttyS0 quiet mitigations=off norandmaps nokaslr no_timer_check init_on_alloc=0'
kernel_options+=' apparmor=0 selinux=0 audit=0'

key=$({
  find "$here" -type f -print0 | sort -z | xargs -0 cat
  cat "$kubelet_unit"{,.d/*} "$kubernetes"/kubeadm
} | sha256sum | cut -c1-16)
images=$cache/cloud-images-$key

# With no network, and so that whatever the script starts or mounts ends with it.
run_in_image() {
  as_root unshare --net --mount --pid --fork --mount-proc="$root/proc" chroot "$root" /bin/bash -e -s <"$1"
}

make_root() {
  as_root mmdebstrap --quiet --variant=minbase --architectures=amd64 --include="${packages[*]}" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
    --essential-hook="cp -r --no-preserve=ownership '$here/files/.' \"\$1\"" \
    --customize-hook="chroot \"\$1\" sh -c 'cd /opt && apt-get download -qq -o APT::Sandbox::User=root etcd-server busybox-static'" \
    trixie "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}

  as_root install -m 755 "$kubernetes"/{kubelet,kubeadm,kubectl} "$root/usr/bin/"
  as_root cp -r --no-preserve=ownership "$kubelet_unit"{,.d} "$root/usr/lib/systemd/system/"
  as_root install -D -m 755 -t "$root/opt/container/bin" "$kubernetes"/kube-{apiserver,controller-manager,scheduler}

  run_in_image "$here/preload.sh"
  run_in_image "$here/finish.sh"
}

# Makes a disk that boots by itself, as a cloud image does: SYSLINUX on one partition, and the root on a second.
# The kernel finds its root by the disk's ID, so a rescue disk and the disk that it rescues need different ones.
# Usage: make_disk NAME DISK_ID
make_disk() {
  local disk=$work/$1.raw boot_start=$((1 << 20)) root_start=$((64 << 20))
  truncate --size 3G "$disk"
  printf 'label-id: 0x%s\n1MiB,63MiB,e,*\n64MiB,+,L\n' "$2" | sfdisk --quiet "$disk"
  dd if=/usr/lib/syslinux/mbr/mbr.bin of="$disk" conv=notrunc status=none

  printf 'default linux\nlabel linux\nkernel kernel\ninitrd initrd\nappend root=PARTUUID=%s-02 %s\n' \
    "$2" "$kernel_options" >"$work/syslinux.cfg"
  as_root cat "$root"/boot/vmlinuz-* | cat >"$work/kernel"
  as_root cat "$root"/boot/initrd.img-* | cat >"$work/initrd"
  mkfs.fat -F 16 --offset $((boot_start / 512)) "$disk" $(((root_start - boot_start) / 1024)) >/dev/null 2>&1
  mcopy -i "$disk@@$boot_start" "$work"/{syslinux.cfg,kernel,initrd} ::
  syslinux --install --offset "$boot_start" "$disk"

  as_root mke2fs -q -F -t ext4 -E "offset=$root_start" -d "$root" "$disk" $((3 * 1024 - 64))m
  qemu_img convert -f raw -O qcow2 "/mnt/$1.raw" "/mnt/$1.qcow2"
  as_root mv "$work/$1.qcow2" "$images.partial/"
}

# OpenStack's own, with the work folder as /mnt, since this machine's qemu-img package may not match its QEMU's.
qemu_img() {
  # shellcheck disable=SC2016
  as_root unshare --mount sh -c 'mount --bind "$1" "$2/mnt" && shift && exec chroot "$@"' - "$work" "$openstack" qemu-img "$@"
}

if [ ! -d "$images" ]; then
  echo "building the servers' images in $images" >&2
  PATH=$PATH:/usr/sbin:/sbin
  work=$(mktemp -d)
  root=$work/root
  trap 'as_root rm -rf --one-file-system "$work" "$images.partial"' EXIT
  chmod 755 "$work"
  mkdir -p "$images.partial"

  make_root >&2
  make_disk node 00000001 >&2
  make_disk rescue 00000002 >&2

  rm -rf "$cache"/cloud-images-????????????????
  mv "$images.partial" "$images"
fi
echo "$images"
