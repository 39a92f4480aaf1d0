//! The rpm through dnf, from a repository.
//!
//! Debian's own packages are not in rpm's database. Empty rpms stand in for them, named as on RHEL and Fedora.

use crate::harness::{Bus, Guest, scenarios};
use crate::packages::{
    a_purge_unmounts_nothing_and_leaves_nothing, an_upgrade_keeps_links_and_mounts, boot_mounts_the_volumes,
    installing_again_takes_over, installing_links_the_disks_and_disturbs_nothing,
    removal_disturbs_nothing_and_leaves_a_kubelet_that_starts, running_node,
    the_data_is_mounted_after_a_reboot_beside_a_clone,
};

const REPOSITORY: &str = "/srv/repository";

#[test]
fn installs_upgrades_and_removes_the_rpm() {
    let (mut guest, volumes) = running_node("dnf", Bus::Scsi, Bus::Virtio);
    guest.write("/etc/dnf/vars/releasever", "13");
    guest.write(
        "/etc/yum.repos.d/local.repo",
        &format!("[local]\nname=local\nbaseurl=file://{REPOSITORY}\ngpgcheck=0\nmetadata_expire=0"),
    );
    guest.sh(&format!("mkdir -p {REPOSITORY}; cp /host/novanode.rpm {REPOSITORY}"));

    let upgrade = format!(
        "cp /host/next.rpm {REPOSITORY}; createrepo_c {REPOSITORY}; dnf -y upgrade novanode
         rpm --query novanode | grep -- '-2.x86_64'; rpm --verify novanode"
    );
    scenarios!(guest:
        it_needs_udev_and_a_systemd_that_is_new_enough,
        installing_links_the_disks_and_disturbs_nothing(&volumes, "dnf -y install novanode; rpm --query e2fsprogs xfsprogs"),
        boot_mounts_the_volumes(&volumes),
        an_upgrade_keeps_links_and_mounts(&volumes, &upgrade),
        removal_disturbs_nothing_and_leaves_a_kubelet_that_starts("dnf -y remove novanode"),
        the_data_is_mounted_after_a_reboot_beside_a_clone(&volumes),
        installing_again_takes_over(&volumes, "dnf -y install /host/next.rpm"),
        a_purge_unmounts_nothing_and_leaves_nothing("dnf -y remove novanode; /var/lib/novanode/novanode uninstall --purge"),
    );
}

/// Puts an empty rpm into the repository.
fn offer(guest: &mut Guest, name: &str, version: u32, provides: &str) {
    let spec = format!(
        "Name: {name}\nVersion: {version}\nRelease: 1\nSummary: A stand-in\nLicense: none\nBuildArch: noarch\n\
         Provides: {provides}\n%description\n%files"
    );

    guest.write("/run/stand-in.spec", &spec);
    guest.sh(&format!("rpmbuild -bb --define '_rpmdir {REPOSITORY}' /run/stand-in.spec; createrepo_c {REPOSITORY}"));
}

fn it_needs_udev_and_a_systemd_that_is_new_enough(guest: &mut Guest) {
    offer(guest, "bash", 5, "/bin/sh");
    offer(guest, "systemd", 238, "systemd = 238");
    for name in ["util-linux", "e2fsprogs", "xfsprogs"] {
        offer(guest, name, 1, name);
    }
    guest.try_sh("dnf -y install novanode").exits(1).says("provides systemd >= 239").says("provides udev");

    offer(guest, "systemd", 239, "systemd = 239");
    offer(guest, "systemd-udev", 239, "udev");
    guest.sh("dnf -y install bash systemd systemd-udev util-linux");
}
