//! Volumes whose filesystem is not on the disk itself: on a partition, or on multipath, LVM, LUKS or RAID.

use crate::support::disks::Disk;
use crate::support::root::Root;
use crate::support::volume_id;
use serde_json::json;

fn node_with_etcd() -> Root {
    let node = Root::instance();
    node.config(&format!("volumes: {{etcd: {{id: {}, mount: /var/lib/etcd, format: if-blank}}}}", volume_id(1)));
    node
}

/// A partition, an array on that, a partition of the array, LUKS on that, and two logical volumes at the top.
fn stack_on<'a>(node: &'a Root, disk: &Disk) -> Disk<'a> {
    let array = node.holder("md127", &[&disk.partition(2)]);
    let luks = node.map("dm-0", "secret", "CRYPT-LUKS2-5e1f-secret", &[&array.partition(1)]);

    node.map("dm-1", "my--group-spare", "LVM-Zk3s", &[&luks]);
    node.map("dm-2", "my--group-db--1", "LVM-Zk3d", &[&luks])
}

#[test]
fn a_refusal_names_the_holder_for_what_it_is_and_gives_the_way_out() {
    let cases = [
        ("mpatha", "mpath-0QEMU", "the multipath device /dev/mapper/mpatha", "`multipath -f mpatha`"),
        ("vg-data", "LVM-Zk3d", "the LVM volume /dev/mapper/vg-data", "`vgchange -an vg`"),
        ("my data", "CRYPT-LUKS1-5e1f", "the LUKS mapping /dev/mapper/my data", "`cryptsetup close 'my data'`"),
        ("plain", "CRYPT-PLAIN-plain", "the dm-crypt mapping /dev/mapper/plain", "`cryptsetup close plain`"),
        ("own", "", "the device-mapper device /dev/mapper/own", "`dmsetup remove own`"),
    ];
    for (name, uuid, title, command) in cases {
        let node = node_with_etcd();
        node.map("dm-0", name, uuid, &[&node.virtio("vdb", &volume_id(1))]);

        let refused = node.boot("").exits(4).says(&format!("/dev/vdb is held by dm-0, {title}")).says(command);
        assert_eq!(refused.stderr.contains("/etc/multipath.conf"), name == "mpatha");
        node.nova("volume unmount etcd").exits(4).says(title).says("do not detach it yet").says(command);
        node.nova("volume list").exits(0).says(&format!("(held by {title})"));
    }
}

#[test]
fn nobody_is_told_to_take_the_root_filesystem_apart() {
    let node = node_with_etcd();
    let root = node.map("dm-0", "vg-root", "LVM-Zk3d", &[&node.virtio("vdb", &volume_id(1))]);
    node.shows_mount(&root.number, "/dev/mapper/vg-root", "/");

    node.boot("").exits(4).says("this system runs from it").never_says("vgchange");
}

#[test]
fn what_is_mounted_through_a_stack_is_seen_by_every_command() {
    let node = node_with_etcd();
    let top = stack_on(&node, &node.virtio("vdb", &volume_id(1)));
    node.shows_mount(&top.number, "/dev/mapper/my--group-db--1", "/srv/db");

    let row = node.nova("volume list --json").exits(0).json()[0].take();
    assert_eq!(row["mounts"], json!(["/srv/db"]));
    let kinds: Vec<_> = row["holders"].as_array().unwrap().iter().map(|holder| &holder["kind"]).collect();
    assert_eq!(kinds, ["raid", "luks", "lvm", "lvm"]);

    let what = "/dev/vdb2 is held by md127, the RAID array /dev/md127, \
                and the LVM volume /dev/mapper/my--group-db--1 is mounted at /srv/db";
    let way_out =
        "unmount what is on it, and run `vgchange -an my-group && cryptsetup close secret && mdadm --stop /dev/md127`";
    node.nova("volume mount etcd --dry-run").exits(4).says(what).says(way_out);
    node.nova("volume unmount etcd").exits(4).says(what).says(way_out).never_says("not mounted");
    node.nova("volume grow etcd").exits(4).says(what).never_says("not mounted");
}

#[test]
fn btrfs_on_a_map_is_found_by_the_maps_name() {
    let node = node_with_etcd();
    node.map("dm-0", "data", "CRYPT-LUKS2-5e1f", &[&node.virtio("vdb", &volume_id(1))]);
    node.shows_mount("0:41", "/dev/mapper/data", "/srv");
    assert_eq!(node.nova("volume list --json").exits(0).json()[0]["mounts"], json!(["/srv"]));
}

#[test]
fn two_paths_to_one_volume_are_not_called_two_disks() {
    let node = node_with_etcd();
    let paths = ["sda", "sdb"].map(|name| node.iscsi(name, &volume_id(1)));
    node.map("dm-0", "mpatha", "mpath-36001405", &[&paths[0], &paths[1]]);
    node.boot("").exits(4).says("/dev/sda and /dev/sdb are paths to volume").says("mpatha").never_says("detach");
}

#[test]
fn a_grow_says_which_partition_holds_the_filesystem_and_how_to_grow_that() {
    let node = Root::instance();
    let disk = node.virtio("vda", &volume_id(1));
    let grow = || node.nova(&format!("volume grow {} --dry-run", volume_id(1)));
    let [root, boot] = [(1, "262144"), (15, "2048")].map(|(number, start)| disk.partition(number).with("start", start));
    grow().exits(3).says("is not mounted");

    for filesystem in ["ext4", "xfs"] {
        let table = format!(
            "1 0 {} / / rw - {filesystem} /dev/root rw\n2 1 {} / /boot/efi rw - vfat /dev/vda15 rw\n",
            root.number, boot.number
        );
        node.write("/proc/self/mountinfo", table);
        grow().exits(4).says("on the partition /dev/vda1,").says("add --partition");
    }
}
