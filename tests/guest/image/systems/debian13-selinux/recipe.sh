# shellcheck shell=bash
# Debian 13 with its own SELinux policy, unchanged and enforcing.

install_debian trixie cloud-init selinux-policy-default policycoreutils auditd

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
make_disk
