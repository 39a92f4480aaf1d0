#!/usr/bin/env bash
# Prints a scratch root that holds Debian 13's OpenStack, and installs it if the cache has none. Starts nothing.
set -euo pipefail
script=$(realpath "$0")
# shellcheck source=scripts/common.sh
. "$(dirname "$script")/../../../scripts/common.sh"

packages=(
  mariadb-server rabbitmq-server memcached uwsgi-core uwsgi-plugin-python3 python3-pymysql python3-memcache
  python3-keystone python3-placement glance-common nova-common cinder-common neutron-common
  libvirt-daemon libvirt-daemon-driver-qemu libvirt-daemon-driver-nodedev libvirt-daemon-driver-secret
  libvirt-daemon-log libvirt-clients python3-libvirt qemu-system-x86 qemu-utils ipxe-qemu
  genisoimage dosfstools e2fsprogs dnsmasq-base haproxy iproute2 sudo procps curl socat
  python3-openstackclient openssh-client gettext-base
)
root=$cache/openstack-$(sha256sum <"$script" | cut -c1-16)

in_root() {
  as_root env DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 chroot "$root.partial" "$@"
}

write() {
  as_root tee "$root.partial$1" >/dev/null
}

make_base() {
  as_root mmdebstrap --quiet --variant=minbase --architectures=amd64 \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    trixie "$root.partial" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}

  # The root's apt reaches the mirror as this machine's does.
  apt-config dump Acquire::http Acquire::https | write /etc/apt/apt.conf.d/network
  printf '127.0.0.1 localhost cloud\n' | write /etc/hosts
  printf '#!/bin/sh\nexit 101\n' | write /usr/sbin/policy-rc.d
  in_root chmod +x /usr/sbin/policy-rc.d

  # Python compiles what it imports, so compiling all of it now, tests included, would be wasted time.
  in_root dpkg-divert --quiet --local --rename /usr/bin/py3compile
  in_root ln -sf true /usr/bin/py3compile
}

add_packages() {
  local install=(apt-get install -y -qq --no-install-recommends "${packages[@]}")
  in_root apt-get update -qq
  in_root "${install[@]}" --download-only

  # The packages' own scripts run with no network, and whatever they start ends with them.
  as_root env DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 \
    unshare --net --mount --uts --ipc --pid --fork --mount-proc="$root.partial/proc" \
    chroot "$root.partial" sh -c 'hostname cloud && exec "$@"' - "${install[@]}"
  in_root apt-get clean
}

if [ ! -d "$root" ]; then
  echo "installing OpenStack in $root" >&2
  as_root rm -rf --one-file-system "$cache"/openstack-????????????????{,.partial}
  log=$cache/openstack-install.log
  trap '[ -d "$root" ] || echo "that failed; see $log" >&2' EXIT
  (
    make_base
    add_packages
  ) >"$log" 2>&1
  as_root mv "$root.partial" "$root"
fi
echo "$root"
