# shellcheck shell=bash
# Debian 11, for its systemd 247.

install_debian bullseye cloud-init containerd iptables conntrack ethtool curl jq fdisk attr acl

# This kernel does not load 9p's transport when it is needed.
in_root <<'SCRIPT'
echo 9pnet_virtio >/etc/modules-load.d/9p.conf
sed -i 's/trans=virtio/&,x-systemd.after=systemd-modules-load.service/' /etc/fstab
SCRIPT
make_disk
