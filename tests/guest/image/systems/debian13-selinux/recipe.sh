# shellcheck shell=bash disable=SC2154 # build.sh sets the variables.
# Debian 13 with its own SELinux policy, unchanged and enforcing.

install_debian trixie cloud-init selinux-policy-default policycoreutils auditd \
  cryptsetup-bin mdadm lvm2 multipath-tools dosfstools fdisk clevis tang

in_root <<'SCRIPT'
sed -i 's/^SELINUX=.*/SELINUX=enforcing/' /etc/selinux/config

# The tests log in as an administrator does, to get that domain.
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys

# The policy keeps cloud-init's generator from turning it on and choosing its source. The address is static.
echo 'datasource_list: [OpenStack]' >/etc/cloud/cloud.cfg.d/95-selinux.cfg
rm /usr/sbin/dhcpcd
ln -s /dev/null /etc/systemd/system-generators/cloud-init-generator
ln -s /usr/lib/systemd/system/cloud-init.target /etc/systemd/system/multi-user.target.wants/

# Arrays and volume groups come up as on a real node. The tests start these daemons when they want them.
rm /etc/udev/rules.d/64-md-raid-assembly.rules /etc/udev/rules.d/69-lvm.rules
systemctl --quiet disable multipathd.service multipathd.socket tangd.socket

# It would close every mapping at shutdown, which a node without LVM leaves to systemd.
systemctl --quiet mask blk-availability.service

# They come with multipath, and start a process at each disk event.
ln -s /dev/null /etc/udev/rules.d/55-scsi-sg3_id.rules
ln -s /dev/null /etc/udev/rules.d/58-scsi-sg3_symlink.rules

# The harness's shell gets copies of these. With their own labels they would be denied its output files, and 9p.
mkdir -p /opt/harness/bin /etc/systemd/system/guest-agent.service.d
for tool in auditctl journalctl mount restorecon ssh udevadm; do cp "$(command -v $tool)" /opt/harness/bin/; done
sed -i /9p/d /etc/fstab
cat >/etc/systemd/system/guest-agent.service.d/selinux.conf <<UNIT
[Service]
Environment=PATH=/opt/harness/bin:/usr/sbin:/usr/bin
ExecStartPre=-/opt/harness/bin/mount -t 9p -o trans=virtio,ro,msize=1048576 host /host
UNIT

# mke2fs copies the labels.
setfiles -F /etc/selinux/default/contexts/files/file_contexts /
SCRIPT

# As in Debian's cloud images, the root is partition 1, and lies behind another.
truncate --size 4G "$new/root.img"
printf 'label: gpt\np14: start=1MiB, size=3MiB\np1: start=4MiB, size=4091MiB\n' | as_root sfdisk --quiet "$new/root.img"
as_root mke2fs -q -t ext4 -L root -E offset=$((4 << 20)) -d "$root" "$new/root.img" 4091M
