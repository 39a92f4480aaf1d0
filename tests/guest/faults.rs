//! A root disk that is full or read-only, a caller who is not root, and services and disks in odd states.

use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::mounts::declare;

const FILES: &str =
    "find /etc/novanode /etc/kubernetes /etc/systemd/system /var/lib/novanode -type f | sort | xargs cksum";

#[test]
fn of_the_node() {
    let mut guest = Guest::with_package("faults");
    let disk = Disk::volume(&guest, 1, Bus::Virtio);
    guest.plug(&disk);
    guest.add_service("db", "");
    declare(&mut guest, "db", &format!("id: {}, mount: /srv/db, format: if-blank, required-by: db", disk.id));
    guest.sh("novanode boot; echo precious >/srv/db/data; systemctl start db");
    let fill = "while fallocate --length ${size:=4096}M /full.$((++n)) || [ $((size /= 2)) -gt 0 ]; do sync; done
        for n in 1 2; do cat /dev/zero >>/full.rest || sync; done";
    scenarios!(guest:
        a_user_is_told_to_be_root,
        the_data_is_mounted_whatever_the_root_disk_refuses(fill, "No space left on device", "rm /full.*; sync"),
        the_data_is_mounted_whatever_the_root_disk_refuses(
            "for dir in /etc /var/lib; do mount --bind --read-only $dir $dir; done",
            "Read-only file system",
            "umount --lazy /etc /var/lib"
        ),
        a_service_that_was_disabled_meanwhile_stays_down(&disk),
        only_a_service_that_failed_for_want_of_its_volume_is_retried,
        a_detach_ends_a_tie_between_two_disks,
        mounting_an_outer_volume_brings_the_inner_one,
    );
}

fn a_user_is_told_to_be_root(guest: &mut Guest) {
    let before = guest.sh(FILES);
    for command in ["boot", "install", "uninstall --purge", "volume mount db", "volume unmount db", "volume grow db"] {
        guest.try_sh(&format!("setpriv --reuid=1 novanode {command}")).exits(1).says("needs root");
    }
    assert_eq!(guest.sh(&format!("mountpoint -q /srv/db; {FILES}")), before);
}

/// With an edit to apply, and with none of this boot's records, as after a reboot.
fn the_data_is_mounted_whatever_the_root_disk_refuses(guest: &mut Guest, fault: &str, cause: &str, mend: &str) {
    guest.configure(&format!("region: {cause}"));
    guest.quiesce();
    guest.sh("systemctl stop db; novanode volume unmount db; rm -r /run/novanode/{*.json,volumes}");
    let before = guest.sh(FILES);
    guest.sh(fault);
    let (boot, removal) = (guest.try_sh("novanode boot"), guest.try_sh("novanode package removing"));
    let after = guest.try_sh(&format!("systemctl start db; grep -q precious /srv/db/data; {FILES}"));
    guest.sh(mend);
    boot.exits(1).says("cannot write /var/lib/novanode/plan.json").says(cause);
    removal.exits(1).says("novanode stays in charge").says(cause);
    assert_eq!(after.exits(0).stdout, before);
    guest.sh(&format!("novanode package installed; novanode boot; grep '{cause}' /etc/kubernetes/cloud.conf"));
}

fn a_service_that_was_disabled_meanwhile_stays_down(guest: &mut Guest, disk: &Disk) {
    guest.detach(disk);
    guest.until("! mountpoint /srv/db");
    guest.quiesce();
    guest.sh("systemctl disable db");
    guest.plug(disk);
    guest.await_log("novanode-event@*", "leaving db.service down");
    assert!(guest.holds("grep precious /srv/db/data") && !guest.is_active("db"));
}

fn only_a_service_that_failed_for_want_of_its_volume_is_retried(guest: &mut Guest) {
    let disk = Disk::volume(guest, 2, Bus::Virtio);
    // systemd fails the first over its directory, before any gate runs.
    guest.add_service("early", "WorkingDirectory=/srv/two/sub");
    guest.add_service("crashed", "");
    guest.sh("systemctl start crashed; systemctl kill --signal=KILL crashed");
    guest.until("systemctl is-failed crashed");
    let places = "mount: /srv/two, binds: {sub: /srv/sub}";
    declare(
        guest,
        "two",
        &format!("id: {}, {places}, format: if-blank, wait: 0, required-by: [early, crashed]", disk.id),
    );
    guest.try_sh("novanode boot").exits(3);
    guest.try_sh("systemctl start early").exits(1);
    guest.sh("test ! -e /run/novanode/held/early.service");
    guest.plug(&disk);
    guest.until("systemctl is-active early");
    guest.quiesce();
    guest.sh("systemctl is-failed crashed");
}

fn a_detach_ends_a_tie_between_two_disks(guest: &mut Guest) {
    let disk = Disk::volume(guest, 3, Bus::Virtio);
    let twin = Disk { id: disk.id.clone(), ..Disk::local(guest, "twin", Bus::ScsiAlias) };
    let device = guest.plug(&disk);
    guest.attach(&twin);
    guest.until("test -b /dev/sda");
    declare(guest, "three", &format!("id: {}, mount: /srv/three, format: if-blank, required-by: []", disk.id));
    guest.try_sh("novanode boot").exits(4).says("refusing to choose");
    guest.quiesce();
    assert_eq!([&disk, &twin].map(|disk| guest.count(disk, "wr_operations")), [0, 0]);
    guest.detach(&twin);
    guest.await_mount("/srv/three");
    assert_eq!(guest.source_of("/srv/three"), device);
}

fn mounting_an_outer_volume_brings_the_inner_one(guest: &mut Guest) {
    let [outer, inner] = [4, 5].map(|number| Disk::volume(guest, number, Bus::Virtio));
    let devices = [&outer, &inner].map(|disk| guest.plug(disk));
    declare(guest, "outer", &format!("id: {}, mount: /srv/outer, wait: 0", outer.id));
    declare(guest, "inner", &format!("id: {}, mount: /srv/outer/inner, format: if-blank, wait: 0", inner.id));
    guest.try_sh("novanode boot").exits(4).says("formatting is not allowed");
    guest.quiesce();
    guest.sh("novanode volume mount outer --format if-blank");
    assert_eq!(["/srv/outer", "/srv/outer/inner"].map(|path| guest.source_of(path)), devices);
}
