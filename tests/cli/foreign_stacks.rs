//! A declared volume whose path fstab or a mount unit mounts from somebody else's stack.

use crate::support::disks::Disk;
use crate::support::process::Finished;
use crate::support::root::Root;
use crate::support::volume_id;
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
