#!/usr/bin/env bash
# Prints a folder with a guest's kernel, initrd and root disk, and builds them if the cache has none.
# Usage: build.sh KUBERNETES_BIN [SYSTEM], where SYSTEM is a folder in systems/, by default debian12
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/common.sh
. "$here/../../../scripts/common.sh"

kubernetes=$1
system=${2:-debian12}
own=$here/systems/$system
[ -f "$own/recipe.sh" ] || fail "there is no guest system \"$system\"; see $here/systems"

# Installs a Debian release for x86-64 into $root, and puts its kernel and initrd into $new.
# Usage: install_debian SUITE PACKAGE...
install_debian() {
  local packages=(systemd systemd-sysv udev dbus kmod procps iproute2 linux-image-amd64 openssh-server e2fsprogs xfsprogs "${@:2}")

  as_root mmdebstrap --quiet --variant=minbase --architectures=amd64 --include="${packages[*]}" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --essential-hook="cp -r --no-preserve=ownership '$here/files/.' \"\$1\"" \
    "$1" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  as_root install -m 755 "$kubernetes"/{kubelet,kubeadm} "$root/usr/bin/"
  in_root <"$here/finish.sh"

  as_root cat "$root"/boot/vmlinuz-* | cat >"$new/kernel"
  as_root cat "$root"/boot/initrd.img-* | cat >"$new/initrd"
}

# Runs the script on its input inside $root.
in_root() {
  as_root chroot "$root" /bin/sh -e
}

# Makes the root disk in $new out of $root.
make_disk() {
  truncate --size 4G "$new/root.img"
  as_root mke2fs -q -t ext4 -L root -d "$root" "$new/root.img"
}

key=$({
  find "$here"/{build.sh,finish.sh,files} "$own" -type f -print0 | sort -z | xargs -0 cat
  cat "$kubernetes"/{kubelet,kubeadm}
} | sha256sum | cut -c1-16)
image=$cache/guest-$system-$key

# Another checkout may be building the same image.
exec 9>"$cache/guest-$system.lock"
flock 9

if [ ! -d "$image" ]; then
  echo "building the guest image in $image" >&2
  work=$(mktemp -d)
  root=$work/root
  new=$image.partial
  trap 'as_root rm -rf --one-file-system "$work" "$new"' EXIT
  chmod 755 "$work"
  mkdir -p "$new"

  # shellcheck source=/dev/null # Each recipe is checked by itself.
  . "$own/recipe.sh" >&2 9>&-
  mv "$new" "$image"

  # One that was asked for within a day may be in use by another checkout.
  find "$cache" -maxdepth 1 \( -name "guest-$system-????????????????" -o -name 'guest-????????????????' \) \
    -type d -mtime +0 -exec rm -rf {} +
fi
touch "$image"
echo "$image"
