#!/bin/sh
# Runs inside the new image, once its packages are installed.

# The image would otherwise keep the builder's name, resolver and keys.
echo node-1 >/etc/hostname
printf '127.0.0.1 localhost node-1\n::1 localhost\n' >/etc/hosts
rm -f /etc/resolv.conf /etc/ssh/ssh_host_*
: >/etc/resolv.conf
: >/etc/machine-id
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet
# Debian's own containerd config points at CNI paths that nothing here installs.
[ ! -d /etc/containerd ] || printf 'version = 2\n' >/etc/containerd/config.toml

# The address is static. cloud-init would wait a minute for DHCP before it asks the metadata service.
rm -f /usr/sbin/dhclient /sbin/dhclient

mkdir -p /host
cat >/etc/fstab <<FSTAB
LABEL=root / ext4 defaults 0 0
host /host 9p trans=virtio,ro,msize=1048576 0 0
FSTAB

systemctl --quiet enable systemd-networkd.service guest-agent.service
# Each of these costs seconds under emulation, or writes to disks that the tests compare.
systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
  fstrim.timer getty-static.service getty@tty1.service serial-getty@ttyS0.service lvm2-monitor.service \
  networking.service cloud-init-hotplugd.socket
mkdir -p /etc/systemd/system-generators
for generator in sysv gpt-auto cryptsetup veritysetup integritysetup bless-boot hibernate-resume rc-local run system-update getty; do
  ln -s /dev/null "/etc/systemd/system-generators/systemd-$generator-generator"
done
ln -s /dev/null /etc/udev/rules.d/64-md-raid-assembly.rules
ln -s /dev/null /etc/udev/rules.d/69-lvm.rules

# The root disk is a plain one, so the initramfs need not carry or wait for these.
rm -f /usr/share/initramfs-tools/hooks/mdadm /usr/share/initramfs-tools/scripts/*/mdadm \
  /usr/share/initramfs-tools/hooks/btrfs /usr/share/initramfs-tools/scripts/*/btrfs /usr/share/initramfs-tools/hooks/lvm2
update-initramfs -u
