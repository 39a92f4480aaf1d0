//! A declared volume whose path fstab or a mount unit mounts from somebody else's stack.

use crate::support::disks::Disk;
use crate::support::process::Finished;
use crate::support::root::Root;
use crate::support::{INSTANCE, document, volume_id};
use serde_json::json;
use std::fs;
use std::os::unix::fs::symlink;

const LINE: &str = "/dev/mapper/vg-etcd /var/lib/etcd ext4 nofail 0 2\n";

fn verdict(node: &Root) -> Finished {
    node.would(&[&format!("etcd: {{id: {}, mount: /var/lib/etcd, format: if-blank}}", volume_id(1))])
}

fn logical_volume<'a>(node: &'a Root, below: &Disk) -> Disk<'a> {
    fs::create_dir_all(node.path("/dev/mapper")).unwrap();
    symlink("../dm-0", node.path("/dev/mapper/vg-etcd")).unwrap();

    node.map("dm-0", "vg-etcd", "LVM-Zk3d", &[below])
}

#[test]
fn it_is_waited_for_then_started_and_then_accepted() {
    let unit = "[Mount]\nWhat=/dev/mapper/vg-etcd\nWhere=/var/lib/etcd\n";

    for (file, text) in [("/etc/fstab", LINE), ("/etc/systemd/system/var-lib-etcd.mount", unit)] {
        let node = Root::instance();
        node.write(file, text).write("/etc/systemd/system/local-fs.target.wants/var-lib-etcd.mount", "");

        // The disk is blank, and its owner may be about to build on it.
        let disk = node.virtio("vdb", &volume_id(1));
        verdict(&node)
            .exits(0)
            .says("would wait")
            .says(&format!("{file} mounts /dev/mapper/vg-etcd"))
            .never_says("ext4 on");

        let top = logical_volume(&node, &disk.partition(1));
        verdict(&node).exits(0).says("would have systemd mount /dev/mapper/vg-etcd at /var/lib/etcd");

        node.shows_mount(&top.number, "/dev/mapper/vg-etcd", "/var/lib/etcd");
        verdict(&node).exits(0).says("is mounted, and rests on /dev/vdb");
    }
}

#[test]
fn a_line_with_noauto_is_its_owners_to_start() {
    let node = Root::instance();
    node.write("/etc/fstab", LINE.replace("nofail", "noauto"));
    logical_volume(&node, &node.virtio("vdb", &volume_id(1)));

    verdict(&node).exits(0).says("would wait").says("it only waits");
}

#[test]
fn a_stack_on_another_disk_is_refused() {
    let node = Root::instance();
    node.write("/etc/fstab", LINE).virtio("vdb", &volume_id(1));
    let top = logical_volume(&node, &node.virtio("vdc", &volume_id(2)));
    verdict(&node).exits(4).says("does not rest on it");

    node.shows_mount(&top.number, "/dev/mapper/vg-etcd", "/var/lib/etcd");
    verdict(&node).exits(4).says("is mounted at /var/lib/etcd, and does not rest on it");
}

#[test]
fn the_paths_of_one_multipath_device_are_one_volume() {
    let node = Root::instance();
    node.write("/etc/fstab", LINE);
    let paths = ["sda", "sdb"].map(|name| node.iscsi(name, &volume_id(1)));
    verdict(&node).exits(0).says("would wait").says("no multipath device has joined its disks");

    let top = logical_volume(&node, &node.map("dm-1", "mpatha", "mpath-36001405", &[&paths[0], &paths[1]]));
    node.shows_mount(&top.number, "/dev/mapper/vg-etcd", "/var/lib/etcd");
    verdict(&node).exits(0).says("rests on /dev/dm-1");
}

#[test]
fn it_is_not_started_over_files() {
    let node = Root::instance();
    node.write("/etc/fstab", LINE).write("/var/lib/etcd/member/db", "precious");
    logical_volume(&node, &node.virtio("vdb", &volume_id(1)));
    let with = |policy| {
        node.would(&[&format!("etcd: {{id: {}, mount: /var/lib/etcd, existing-data: {policy}}}", volume_id(1))])
    };

    with("refuse").exits(4).says("would hide files such as member/db");
    with("copy").exits(4).says("would hide files such as member/db");
    with("hide").exits(0).says("would have systemd mount");
}

#[test]
fn a_moved_tag_and_another_filesystem_are_refused_until_they_are_accepted() {
    let node = Root::new();
    node.drive_says(&document(INSTANCE, &[(&volume_id(1), "etcd")])).write("/etc/fstab", LINE);
    logical_volume(&node, &node.virtio("vdb", &volume_id(1))).ext4();
    node.boot("").exits(0);

    let tag = json!({"instance": INSTANCE, "tag": "etcd", "volume": volume_id(2)});
    let filesystem = json!({"volume": volume_id(1), "partition": null, "uuid": "an-earlier-one"});
    for (history, why) in [
        (json!({"volumes": [], "tags": [tag]}), "tag etcd has moved"),
        (json!({"volumes": [], "tags": [], "filesystems": [filesystem]}), "it held the filesystem an-earlier-one"),
    ] {
        node.remembers(history).would(&["etcd: {tag: etcd, mount: /var/lib/etcd}"]).exits(4).says(why);
        node.boot("--dry-run --accept-new-volume etcd").exits(0).says("would have systemd mount");
    }
}
