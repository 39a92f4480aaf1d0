//! The arm64 deb on an arm64 kernel, under UEFI, with a config drive where Nova puts it there: on a SCSI CD-ROM.

use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::support::INSTANCE;

#[test]
fn booted_whole() {
    let mut guest = Guest::new("arm64");
    let (etcd, late) = (Disk::volume(&guest, 1, Bus::Virtio), Disk::volume(&guest, 2, Bus::Scsi));
    let drive = Disk { bus: Bus::ScsiCdrom, ..guest.config_drive(INSTANCE, &[(&etcd.id, "etcd")], None) };
    guest.disks.extend([drive, etcd.clone()]);
    guest.metadata.ipv4 = None;

    guest.power_on();
    guest.install_package();
    assert_eq!(guest.sh("uname -m; dpkg-query --show --showformat '${Architecture}' novanode"), "aarch64\narm64");

    scenarios!(guest:
        the_firmware_and_the_metadata_service_each_give_the_identity,
        the_config_drive_gives_the_identity_and_a_tagged_volume(&etcd),
        a_late_volume_is_formatted_and_grows(&etcd, &late),
        all_is_back_after_a_power_cut(&etcd, &late),
        a_removal_leaves_the_mounts(&etcd),
    );
}

const ETCD: &str = "etcd: {tag: etcd, mount: /var/lib/etcd, format: if-blank}";

fn the_firmware_and_the_metadata_service_each_give_the_identity(guest: &mut Guest) {
    guest.metadata.listen_on_ipv4();
    for source in ["dmi", "metadata-service"] {
        guest.write("/run/one-source.yaml", &format!("identity: {{sources: [{source}]}}"));
        assert_eq!(guest.sh("novanode --config /run/one-source.yaml provider-id"), format!("openstack:///{INSTANCE}"));
    }
    guest.metadata.ipv4 = None;
}

fn the_config_drive_gives_the_identity_and_a_tagged_volume(guest: &mut Guest, etcd: &Disk) {
    guest.add_service("etcd", "");
    guest.configure(&format!("volumes: {{{ETCD}}}"));
    guest.try_sh("novanode boot").exits(0).says(&format!("{INSTANCE}, from the config drive")).says("made ext4");

    assert_eq!(guest.source_of("/var/lib/etcd"), guest.device_of(etcd));
    guest.sh("systemctl start etcd; echo precious >/var/lib/etcd/member; test -b /dev/disk/openstack/by-tag/etcd");
}

fn a_late_volume_is_formatted_and_grows(guest: &mut Guest, etcd: &Disk, late: &Disk) {
    let data = format!("data: {{id: {}, mount: /srv/data, filesystem: xfs, format: if-blank, wait: 1s}}", late.id);
    guest.configure(&format!("volumes: {{{ETCD}, {data}}}"));
    guest.try_sh("novanode boot").exits(3).says("is not attached");
    guest.try_sh("touch /srv/data/file").exits(1).says("Operation not permitted");

    guest.attach(late);
    guest.await_mount("/srv/data");
    for (disk, path) in [(etcd, "/var/lib/etcd"), (late, "/srv/data")] {
        guest.extend(disk, 1024);
        guest.until(&format!("[ $(findmnt -bno SIZE {path}) -gt {} ]", 800 << 20));
    }
}

fn all_is_back_after_a_power_cut(guest: &mut Guest, etcd: &Disk, late: &Disk) {
    guest.quiesce();
    guest.sh("sync");
    guest.cut_power();
    guest.power_on();

    guest.until("systemctl is-active etcd");
    guest.sh("systemctl start novanode-ready.target; grep precious /var/lib/etcd/member");
    assert_eq!(guest.source_of("/var/lib/etcd"), guest.device_of(etcd));
    assert_eq!(guest.source_of("/srv/data"), guest.device_of(late));
}

fn a_removal_leaves_the_mounts(guest: &mut Guest, etcd: &Disk) {
    guest.try_sh("dpkg --remove novanode").exits(0).says("var-lib-etcd.mount");

    assert_eq!(guest.source_of("/var/lib/etcd"), guest.device_of(etcd));
    assert!(guest.is_active("etcd"));
}
