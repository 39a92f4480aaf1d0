#!/usr/bin/env bash
# Runs novanode on an invented instance under a scratch root. It needs no privileges and no network.
# Usage: run.sh NOVANODE
set -euo pipefail
here=$(dirname "$(realpath "$0")")
program=$(realpath "$1")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
cp -r "$here/root/." "$root"
mkdir -p "$root/dev" "$root/sys/class/block"

# Name, and the file in sysfs where its bus shows the serial, and that file's content.
disk() {
  local dir=$root/sys/devices/demo/$1
  mkdir -p "$dir/device"
  printf '%b' "$3" >"$dir/$2"
  echo $((10 * 1024 * 1024 * 2)) >"$dir/size"
  truncate --size 10G "$root/dev/$1"
  ln -s "../../devices/demo/$1" "$root/sys/class/block/$1"
}
disk vda serial ''
disk vdb serial b85f30d7-1e4c-4a92-8
disk vdc serial 2a7c4e91-d3b8-4f05-9
disk vdd serial 5d09a6f3-7b21-48ce-b
disk sda device/vpd_pg80 '\0\x80\0\x24e4b17c52-096d-4e3a-bf78-3a6d21c8f095'

novanode() { "$program" --root "$root" "$@"; }
heading() { printf '\n== %s\n' "$*"; }

heading /etc/novanode/config.yaml
cat "$root/etc/novanode/config.yaml"
heading novanode boot
novanode boot --config-drive "$here/instance"
for file in /run/novanode/node.env /etc/kubernetes/cloud.conf /etc/systemd/system/kubelet.service.d/zz-novanode.conf /run/novanode/kubelet.env; do
  heading "$file"
  cat "$root$file"
done
heading novanode boot, again
novanode boot --config-drive "$here/instance" | sed -n 1p
heading novanode volume list
novanode volume list
heading the links that udev would make
for name in vda vdb vdc vdd sda; do
  novanode udev identify "/devices/demo/$name" |
    sed -E "s|^OPENSTACK_VOLUME_TAG[^=]*=|by-tag/|; s|^OPENSTACK[^=]*=|by-volume/|; s|.*|/dev/disk/openstack/& -> $name|"
done
