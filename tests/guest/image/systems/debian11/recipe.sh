# shellcheck shell=bash
# Debian 11, for its systemd 247.

install_debian bullseye cloud-init containerd iptables conntrack ethtool curl jq fdisk attr acl
make_disk
