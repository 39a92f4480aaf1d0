//! Nova's device tags, which the metadata service learns of only some time after the attach.

use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::links::partitioned;
use crate::mounts::declare;
use crate::support::{INSTANCE, eventually};
use std::time::Duration;

#[test]
fn on_a_server_with_a_config_drive() {
    let mut guest = Guest::new("tags");
    let [first, late, moved] = [1, 2, 3].map(|number| Disk::volume(&guest, number, Bus::Virtio));
    guest.metadata.ipv4 = None;
    guest.disks = vec![guest.config_drive(INSTANCE, &[(&first.id, "first")], None), first.clone()];
    guest.power_on();
    guest.install_package();
    scenarios!(guest:
        the_drives_tags_serve_while_the_service_is_down(&first),
        a_tag_that_comes_late_mounts_its_volume(&first, &late),
        no_tag_leaves_its_directory_or_names_two_disks(&late),
        a_tag_that_has_moved_needs_a_person(&late, &moved),
        saved_tags_outlast_a_reboot_without_the_service(&moved),
    );
}

fn the_drives_tags_serve_while_the_service_is_down(guest: &mut Guest, first: &Disk) {
    declare(guest, "first", "tag: first, mount: /srv/first, format: if-blank, required-by: []");
    guest.sh("novanode boot");
    let device = guest.device_of(first);
    assert_eq!(guest.source_of("/srv/first"), device);
    assert!(guest.links_to(&device).is_superset(&["by-tag/first".into(), format!("by-volume/{}", first.id)].into()));
}

fn a_tag_that_comes_late_mounts_its_volume(guest: &mut Guest, first: &Disk, late: &Disk) {
    guest.metadata.describe(INSTANCE, &[(&first.id, "first")]);
    guest.metadata.listen_on_ipv4();
    guest.add_service("user", "");
    declare(guest, "data", "tag: data, mount: /srv/data, format: if-blank, wait: 1s, required-by: [user]");
    guest.try_sh("novanode boot").exits(3).says("no disk has the tag data");
    assert!(!guest.holds("systemctl start user"));
    let crowd: Vec<Disk> = (10..18).map(|number| Disk::volume(guest, number, Bus::Scsi)).collect();
    crowd.iter().chain([late]).for_each(|disk| guest.attach(disk));
    let (device, asked) = (guest.device_of(late), guest.metadata.novanodes_requests().len());
    eventually("the stale answer has been given twice", || {
        (guest.metadata.novanodes_requests().len() >= asked + 2).then_some(())
    });
    guest.metadata.describe(INSTANCE, &[(&late.id, "data")]);
    guest.until("systemctl is-active user");
    assert_eq!(
        [
            guest.source_of("/srv/data"),
            guest.sh("novanode volume path tag:data"),
            guest.until("readlink -e /dev/disk/openstack/by-tag/data")
        ],
        [&*device; 3]
    );
    let times: Vec<_> = guest.metadata.novanodes_requests().iter().map(|request| request.at).collect();
    assert!(times.windows(3).all(|three| three[2] - three[0] > Duration::from_secs(10)), "{times:?}");
    crowd.iter().for_each(|disk| guest.detach(disk));
}

fn no_tag_leaves_its_directory_or_names_two_disks(guest: &mut Guest, late: &Disk) {
    let disks = [20, 21, 22, 23].map(|number| partitioned(Disk::volume(guest, number, Bus::Scsi)));
    let tags = ["..", "a b\n$env{X}%k é", "twice", "twice"];
    let mut tagged: Vec<(&str, &str)> = disks.iter().map(|disk| disk.id.as_str()).zip(tags).collect();
    tagged.extend([(late.id.as_str(), "data"), ("", "scratch")]);
    guest.metadata.describe(INSTANCE, &tagged);
    disks.iter().for_each(|disk| guest.attach(disk));
    let odd = r"a\x20b\x0a\x24env\x7bX\x7d\x25k\x20é";
    let expected = [r"\x2e\x2e", r"\x2e\x2e-part1", odd, &format!("{odd}-part1"), "data", "first"].join("\n");
    eventually("the links are there", || {
        (guest.sh("udevadm settle; LC_ALL=C ls /dev/disk/openstack/by-tag") == expected).then_some(())
    });
    assert_eq!(guest.sh("ls /dev/disk/openstack"), "by-tag\nby-volume");
    guest.try_sh("novanode volume mount tag:twice /srv/twice").exits(4).says(&disks[2].id).says(&disks[3].id);

    // Nova has this tag on a local disk, and no disk is at its address.
    guest.try_sh("novanode volume mount tag:scratch /srv/scratch --wait 0").exits(3).says("no local disk fits it");
    disks.iter().for_each(|disk| guest.detach(disk));
}

fn a_tag_that_has_moved_needs_a_person(guest: &mut Guest, late: &Disk, moved: &Disk) {
    guest.sh("systemctl stop user; novanode volume unmount data");
    guest.detach(late);
    guest.metadata.describe(INSTANCE, &[(&moved.id, "data")]);
    let device = guest.plug(moved);
    guest.await_log("novanode-event@*", "tag data has moved");
    guest.try_sh("novanode boot").exits(4).says(&late.id).says(&moved.id).says("--accept-new-volume data");
    assert_eq!(guest.count(moved, "wr_operations"), 0);
    guest.sh("novanode boot --accept-new-volume data");
    assert_eq!(guest.source_of("/srv/data"), device);

    guest.sh("systemctl stop user; novanode volume unmount data; truncate --size 25 /var/lib/novanode/volumes.json");
    guest.try_sh("novanode boot").exits(4).says("volumes.json is damaged");
    guest.try_sh("novanode boot --accept-new-volume data").exits(0).says("started afresh");
    assert_eq!(guest.source_of("/srv/data"), device);
}

fn saved_tags_outlast_a_reboot_without_the_service(guest: &mut Guest, moved: &Disk) {
    guest.metadata.ipv4 = None;
    guest.reboot();
    guest.until("systemctl is-active user && systemctl is-active novanode-ready.target");
    assert_eq!(
        [guest.source_of("/srv/data"), guest.until("readlink -e /dev/disk/openstack/by-tag/data")],
        [&*guest.device_of(moved); 2]
    );
}
