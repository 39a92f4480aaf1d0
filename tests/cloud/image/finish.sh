#!/bin/sh
# Runs inside the new image, once its packages are installed.

# The image would otherwise keep the builder's name, resolver and keys.
echo localhost >/etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n' >/etc/hosts
rm -f /etc/resolv.conf /etc/ssh/ssh_host_*
: >/etc/resolv.conf
: >/etc/machine-id
: >/etc/fstab
echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet

# The kubelet is enabled, as its package leaves it, so it is already looping when runcmd starts.
systemctl --quiet enable systemd-networkd.service kubelet.service
# Each of these costs seconds under emulation.
systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
  fstrim.timer xfs_scrub_all.timer getty-static.service getty@tty1.service serial-getty@ttyS0.service
mkdir -p /etc/systemd/system-generators
for generator in ssh sysv gpt-auto hibernate-resume rc-local run system-update getty tpm2 debug; do
  ln -s /dev/null "/etc/systemd/system-generators/systemd-$generator-generator"
done

update-initramfs -u
