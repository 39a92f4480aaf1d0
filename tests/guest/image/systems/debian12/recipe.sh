# shellcheck shell=bash
# Debian 12, with all that any guest test needs.

install_debian bookworm cloud-init containerd iptables conntrack ethtool curl jq rpm \
  btrfs-progs dosfstools ntfs-3g f2fs-tools squashfs-tools fdisk lvm2 cryptsetup-bin mdadm attr acl \
  keepalived prometheus-node-exporter python3-apt

# The tests that want these start them.
echo 'systemctl --quiet disable keepalived prometheus-node-exporter' | in_root
make_disk
