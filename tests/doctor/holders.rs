//! Disks that multipath, LVM, LUKS or RAID is built on, and disks that show no volume's ID.

use crate::scene::{GIB, PUBLISHED, STAGING, Scene};
use crate::support::disks::Disk;
use crate::support::volume_id;
use serde_json::json;

impl Scene {
    /// Attaches the volume anew, as the SCSI disk /dev/sdb that nothing has mounted.
    fn attach_by_scsi(&self) -> Disk<'_> {
        let disk = self.pull_disk().root.scsi("sdb", &self.volume, &self.volume).sized(GIB);
        self.link(&format!("by-id/scsi-0QEMU_QEMU_HARDDISK_{}", self.volume), "sdb");
        self.link(&format!("openstack/by-volume/{:.20}", self.volume), "sdb").root.csi_stages(&self.volume);
        disk
    }
}

#[test]
fn a_holder_that_took_the_disk_by_itself_is_why_it_was_never_staged() {
    for (name, uuid, title, command) in [
        ("mpatha", "mpath-0QEMU", "the multipath device /dev/mapper/mpatha", "multipath -f mpatha"),
        ("old-data", "LVM-Zk3d", "the LVM volume /dev/mapper/old-data", "vgchange -an old"),
    ] {
        let scene = Scene::healthy();
        let map = scene.root.map("dm-0", name, uuid, &[&scene.attach_by_scsi()]);
        scene.doctor("--cloud").reports(&["volume-not-staged"]).says(title).says(command).never_says("not mounted");

        let found = scene.mount(&[(&map.number, "/", "/srv")]).doctor("--cloud");
        found.reports(&["volume-not-staged"]).says("that is mounted at /srv");
    }
}

#[test]
fn a_volume_that_is_mounted_through_holders_is_healthy_and_in_use() {
    let scene = Scene::healthy();
    let (disk, other) = (scene.attach_by_scsi(), scene.root.virtio("vdx", "").sized(GIB));
    let array = scene.root.holder("md127", &[&disk.partition(1), &other]);
    let luks = scene.root.map("dm-0", "data", "CRYPT-LUKS2-5e1f-data", &[&array]);
    scene.mount(&[(&luks.number, "/", STAGING), (&luks.number, "/", PUBLISHED)]);

    let report = scene.doctor("").finds_no_fault().json();
    assert_eq!(report["volumes"][0]["node"]["mounted"], true);
    let holders = json!([{"device": "/dev/md127", "kind": "raid"}, {"device": "/dev/mapper/data", "kind": "luks"}]);
    assert_eq!(report["views"]["node"]["disks"][0]["holders"], holders);
    scene.root.nova(&scene.command_line("")).says("mounted, held by the RAID array").never_says("not mounted");
}

#[test]
fn servers_may_share_a_volume_group_and_not_a_filesystem_on_luks() {
    let scene = Scene::healthy();
    let map = scene.root.map("dm-0", "vg-own", "LVM-Zk3d", &[&scene.attach_by_scsi()]);
    scene.cinder_says("in-use", &[&scene.instance, &scene.other_server(json!({}))], json!({"multiattach": true}));
    scene.mount(&[(&map.number, "/", STAGING), (&map.number, "/", PUBLISHED)]).doctor("--cloud").finds_no_fault();

    map.with("dm/uuid", "CRYPT-LUKS2-5e1f");
    scene.doctor("--cloud").reports(&["volume-attached-elsewhere"]);
}

#[test]
fn another_volume_is_mounted_in_the_volumes_place_through_a_holder() {
    let scene = Scene::healthy();
    let other = scene.root.virtio("vdc", &volume_id(0x9007));
    let luks = scene.root.map("dm-0", "other", "CRYPT-LUKS2-5e1f-other", &[&other]);
    scene.mount(&[(crate::scene::VDB, "/", STAGING), (&luks.number, "/", PUBLISHED)]);
    scene.doctor(&scene.volume).reports(&["wrong-disk-mounted"]).says("/dev/vdc is volume");
}

#[test]
fn another_drivers_iscsi_disk_is_no_volume_and_hides_no_missing_one() {
    let scene = Scene::healthy();
    let paths = ["sdc", "sdd"].map(|name| scene.root.iscsi(name, &volume_id(0x9008)).sized(GIB));
    let volumes = |scene: &Scene| scene.doctor("--cloud").finds_no_fault().has_no_note().json()["volumes"].take();
    assert_eq!(volumes(&scene).as_array().unwrap().len(), 1);

    scene.root.map("dm-0", "mpathb", "mpath-36001405", &[&paths[0], &paths[1]]);
    assert_eq!(volumes(&scene).as_array().unwrap().len(), 1);
    scene.pull_disk().doctor("--cloud").reports(&["disk-missing"]);
}

#[test]
fn on_bare_metal_an_iscsi_disk_with_a_known_id_is_that_volume_by_all_its_paths() {
    let scene = Scene::healthy();
    scene.pull_disk().root.csi_stages(&scene.volume);
    let paths = ["sdb", "sdc"].map(|name| scene.root.iscsi(name, &scene.volume).sized(GIB));
    scene.link(&format!("openstack/by-volume/{:.20}", scene.volume), "sdb");
    scene.doctor("--no-cluster").reports(&["serial-duplicated"]);

    let map = scene.root.map("dm-0", "mpatha", "mpath-36001405", &[&paths[0], &paths[1]]);
    let found = scene.mount(&[(&map.number, "/", STAGING), (&map.number, "/", PUBLISHED)]).doctor("--cloud");
    assert_eq!(found.finds_no_fault().json()["volumes"][0]["node"]["devices"], json!(["/dev/sdb", "/dev/sdc"]));
}

#[test]
fn on_hyper_v_an_attached_volume_cannot_be_identified_and_is_not_missing() {
    let scene = Scene::healthy();
    scene.pull_disk().root.hyper_v("sdb");
    for options in ["--cloud", ""] {
        scene
            .doctor(options)
            .finds_no_fault()
            .says("cannot be identified: no disk shows its ID, and it may be /dev/sdb");
    }
    scene.detach_in_cloud().doctor("--cloud").reports(&["attachment-stale"]);
}
