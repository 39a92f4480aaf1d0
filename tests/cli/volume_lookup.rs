//! `volume path` and `volume list`.

use crate::support::disks::SIZE;
use crate::support::root::Root;
use crate::support::{INSTANCE, document, volume_id};
use serde_json::json;

#[test]
fn a_volume_is_found_by_each_way_to_name_it() {
    let (node, id) = (Root::new(), volume_id(2));
    node.config(&format!("volumes: {{etcd: {{id: {id}}}}}")).virtio("vdb", &volume_id(1));
    node.virtio("vdc", &id);
    for name in ["etcd", &id, &id.to_uppercase(), &id.replace('-', ""), &id[..20]] {
        assert_eq!(node.run(&["volume", "path", name]).prints("/dev/vdc").stderr, "");
    }
    for name in ["etdc", &id[..19], &id[..30], "/dev/vdc", "tag:"] {
        assert_eq!(node.run(&["volume", "path", name]).exits(2).stdout, "");
    }
}

#[test]
fn the_kernel_is_trusted_and_a_stale_link_is_not() {
    let (node, id) = (Root::new(), volume_id(1));
    let (disk, links) = (node.virtio("vdc", &id), node.path("/dev/disk/openstack/by-volume"));
    node.virtio("vdb", &volume_id(2));
    std::fs::create_dir_all(&links).unwrap();
    std::os::unix::fs::symlink("../../../vdb", links.join(&id)).unwrap();
    node.run(&["volume", "path", &id]).prints("/dev/vdc");
    disk.detach();
    node.run(&["volume", "path", &id]).exits(3);
}

#[test]
fn no_match_lists_the_serials_that_were_seen() {
    let node = Root::new();
    node.virtio("vdb", &volume_id(2));
    node.ata("sda", "QM00001");
    let finished = node.run(&["volume", "path", &volume_id(1)]).exits(3).says(&volume_id(2)[..20]).says("QM00001");
    assert_eq!(finished.stdout, "");
}

#[test]
fn two_matches_are_refused_without_waiting() {
    let (node, id) = (Root::new(), volume_id(1));
    node.virtio("vdb", &id);
    node.scsi("sda", &id, &id);
    node.start(&format!("volume path {id} --wait forever")).finish().exits(4).says("/dev/vdb").says("/dev/sda");
}

#[test]
fn a_whole_serial_must_match_in_full() {
    let (node, id) = (Root::new(), volume_id(1));
    let near = format!("{}f", &id[..35]);
    node.scsi("sda", &near, &near[..20]);
    node.run(&["volume", "path", &id]).exits(3).says(&near);
    node.scsi("sdb", &id, &id[..20]);
    node.run(&["volume", "path", &id]).prints("/dev/sdb");
    node.run(&["volume", "path", &id[..20]]).exits(4);
}

#[test]
fn a_wait_ends_when_the_volume_comes_or_the_time_is_up() {
    let (node, id) = (Root::new(), volume_id(1));
    node.nova(&format!("volume path {id} --wait 100ms")).exits(3);
    let waiting = node.start(&format!("volume path {id} --wait forever")).waits_saying(&id);
    node.virtio("vdb", &id);
    waiting.finish().exits(0).says("/dev/vdb\n");
}

#[test]
fn a_broken_config_does_not_stop_a_lookup() {
    let (node, id) = (Root::instance(), volume_id(1));
    node.virtio("vdb", &id);
    node.config("volumes: [").run(&["volume", "path", &id]).prints("/dev/vdb");
    node.nova("volume list").exits(0).says("/dev/vdb");
    node.nova("volume path etcd").exits(2).says("not valid YAML");
    node.config(&format!("volumes: {{etcd: {{id: {id}}}}}")).boot("").exits(0);
    node.config("volumes: [").nova("volume path etcd").prints("/dev/vdb");
}

#[test]
fn the_list_shows_each_volume_and_no_other_disk() {
    let (node, id) = (Root::new(), volume_id(1));
    node.virtio("vda", "");
    assert_eq!(node.nova("volume list --json").exits(0).json(), json!([]));
    let disk = node.virtio("vdb", &id).ext4();
    node.shows_mount(&disk.number, "/dev/vdb", r"/srv/my\040data").config("volumes: {etcd: {tag: fast}}");
    node.csi_stages(&volume_id(2)).scsi("sda", &volume_id(2), "");
    node.nvme("nvme0n1", &volume_id(3));
    node.drive_says(&document(INSTANCE, &[(&id, "fast")])).boot("").exits(0);

    let list = node.keeps("/", || node.nova("volume list --json").exits(0).json());
    let column = |key: &str| list.as_array().unwrap().iter().map(|row| row[key].clone()).collect::<serde_json::Value>();
    assert_eq!(column("device"), json!(["/dev/nvme0n1", "/dev/sda", "/dev/vdb"]));
    assert_eq!(column("id"), json!([&volume_id(3)[..20], volume_id(2), id]));
    assert_eq!(column("name"), json!([null, null, "etcd"]));
    assert_eq!(column("bus"), json!(["nvme", "scsi", "virtio"]));
    assert_eq!(column("size"), json!([SIZE, SIZE, SIZE]));
    assert_eq!(column("tags"), json!([[], [], ["fast"]]));
    assert_eq!(column("content"), json!(["no signature", "no signature", "ext4"]));
    assert_eq!(column("mounts"), json!([[], [], ["/srv/my data"]]));
    assert_eq!(column("persistent_volume"), json!([null, "pvc-7", null]));
    node.nova("volume list").exits(0).says(&id).says("32 MiB").says("pvc-7").says("/dev/vda");
}

#[test]
fn a_disk_that_never_gives_its_serial_keeps_no_other_from_being_found() {
    let node = Root::instance();
    node.virtio("vdb", &volume_id(1));

    // A read of a pipe whose writer is silent waits for ever, as one behind a full queue does.
    let stalled = node.virtio("vdc", &volume_id(2)).with("inflight", "0 128\n");
    let serial = format!("/sys{}/serial", stalled.devpath);
    nix::unistd::mkfifo(&node.remove(&serial).path(&serial), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let _writer = std::fs::File::options().read(true).write(true).open(node.path(&serial)).unwrap();

    node.start(&format!("volume path {}", volume_id(1))).finish().exits(0).says("/dev/vdb");
}

#[test]
fn an_iscsi_disk_is_a_volume_only_if_its_serial_is_the_id_of_a_known_one() {
    let (node, id) = (Root::instance(), volume_id(1));
    let disk = node.iscsi("sda", &id);
    assert_eq!(node.nova("volume list --json").exits(0).json(), json!([]));
    assert!(disk.properties().is_empty());
    node.run(&["volume", "path", &id[..20]]).prints("/dev/sda");

    for declared in [&id[..20], &id] {
        node.config(&format!("volumes: {{etcd: {{id: {declared}}}}}")).nova("volume path etcd").prints("/dev/sda");
        assert_eq!(node.nova("volume list --json").exits(0).json()[0]["name"], "etcd");
        disk.is_linked_as(&id);
    }
}

#[test]
fn where_disks_show_no_ids_a_volume_is_not_called_detached_and_is_never_guessed() {
    type Attach = fn(&Root);
    let cases: [(Attach, &str); 3] = [
        (|node| _ = node.hyper_v("sdb"), "/dev/sdb"),
        (|node| _ = node.disk("xvdb", "vbd-51728"), "/dev/xvdb"),
        (|node| _ = node.iscsi("sdb", &volume_id(7)), "/dev/sdb"),
    ];
    for (attach, device) in cases {
        let node = Root::new();
        attach(&node);
        node.drive_says(&document(INSTANCE, &[(&volume_id(1), "data")]));
        let path = |volume: &str| node.nova(&format!("volume path {volume} --config-drive {}", node.drive())).exits(3);

        path("tag:data").says("cannot be identified").says(&format!("if it is {device},")).never_says("not attached");
        path(&volume_id(2)).says("is not attached, or cannot be identified");
    }
}

#[test]
fn under_qemu_another_drivers_iscsi_disk_does_not_pass_for_a_missing_volume() {
    let node = Root::new();
    node.virtio("vda", "");
    node.iscsi("sda", &volume_id(7));
    node.drive_says(&document(INSTANCE, &[(&volume_id(1), "data")]));

    let found = node.nova(&format!("volume path tag:data --config-drive {}", node.drive())).exits(3);
    found.says("is not attached").never_says("cannot be identified");
}
