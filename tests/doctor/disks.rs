//! Serials, links, device names and sizes.

use crate::scene::{GIB, PUBLISHED, STAGING, Scene, VDB, listing};
use crate::support::disks::Disk;
use crate::support::process::{run, tool};
use crate::support::root::Root;
use crate::support::volume_id;
use serde_json::json;

#[test]
fn the_reported_device_is_not_the_kernels() {
    let scene = Scene::healthy();
    let found =
        scene.nova_attaches(Some("/dev/vda")).doctor("--cloud").finds_no_fault().notes(&["device-path-differs"]);
    found.blames("openstack").says("Nova says /dev/vda, but /dev/vda has no serial");
    let mut status = listing(&scene.volume);
    status["volumesAttached"][0]["devicePath"] = "/dev/vdc".into();
    scene.world.kubernetes.set_status(&scene.objects.node, status);
    let found = scene.nova_attaches(Some("/dev/vdb")).doctor("--cloud").notes(&["device-path-differs"]);
    found.blames("kubernetes").says("the Node's status says /dev/vdc");
}

#[test]
fn a_link_points_at_a_disk_with_another_serial() {
    let (scene, other) = (Scene::healthy(), volume_id(0x9001));
    scene.root.virtio("vdc", &other).partition(1);
    scene.link(&format!("by-id/virtio-{other:.20}"), "vdc").link(&format!("by-id/virtio-{other:.20}-part1"), "vdc1");
    scene.link(&format!("openstack/by-volume/{other:.20}"), "vdc").doctor("").finds_no_fault();
    for name in [format!("by-id/virtio-{:.20}", scene.volume), format!("openstack/by-volume/{}", scene.volume)] {
        scene
            .link(&name, "vdc")
            .doctor("")
            .reports(&["link-wrong-disk"])
            .says(&format!("/dev/vdc is volume {other:.20}"));
        scene.link(&name, "vdz").doctor("").reports(&["link-wrong-disk"]).says("there is no /dev/vdz");
        scene.link(&name, "vdb");
    }
}

#[test]
fn another_disk_is_mounted_in_the_volumes_place() {
    let scene = Scene::healthy();
    scene.mount(&[(VDB, "/", STAGING), ("254:0", "/srv", PUBLISHED)]).doctor("").reports(&["wrong-disk-mounted"]);
}

#[test]
fn two_disks_share_a_serial() {
    let scene = Scene::healthy();
    scene.root.scsi("sda", &scene.volume, &scene.volume);
    scene
        .doctor("")
        .reports(&["serial-duplicated"])
        .says("/dev/sda is volume")
        .says("/dev/vdb is volume")
        .says("stop the pod");
}

#[test]
fn a_spare_disk_has_no_serial() {
    let scene = Scene::healthy();
    scene.root.virtio("vdc", "").sized(64 << 20);
    scene.root.virtio("vdd", "").sized(GIB);
    scene.root.write("/proc/swaps", "Filename Type Size Used Priority\n/dev/vdd partition 1048572 0 -2\n");
    scene.doctor("--cloud").has_no_note();
    scene.root.remove("/proc/swaps");
    scene.doctor("--cloud").finds_no_fault().notes(&["disk-without-serial"]).says("/dev/vdd is not in use");

    // Neither is the flavor's swap, which need not be on, nor its ephemeral disk.
    for (program, options) in [("mkswap", &[][..]), ("mkfs.ext4", &["-q", "-F", "-L", "ephemeral0"])] {
        run(tool(program).args(options).arg(scene.root.path("/dev/vdd")));
        scene.doctor("--cloud").has_no_note();
    }
}

#[test]
fn the_volume_was_extended_and_then_the_device_but_not_the_filesystem() {
    let scene = Scene::healthy();
    scene
        .cinder_says("in-use", &[&scene.instance], json!({"size": 2}))
        .doctor("--cloud")
        .reports(&["device-not-grown"])
        .says("stop the pod")
        .says("server add volume");
    scene.root.write("/sys/class/block/vdb/size", (2 * GIB / 512).to_string());
    let found = scene.doctor("--cloud").reports(&["filesystem-not-grown"]);
    found.says("the filesystem has 1 GiB and the device 2 GiB").says("PersistentVolumeClaim");
}

#[test]
fn the_disk_is_under_none_of_cinder_csis_names_until_the_printed_rule_applies() {
    type Attach = for<'a> fn(&'a Root, &str) -> (Disk<'a>, String);
    let buses: [Attach; 4] = [
        |root, id| (root.scsi("sda", id, "drive-scsi0-0-0-4"), "scsi-0QEMU_QEMU_HARDDISK_drive-scsi0-0-0-4".into()),
        |root, id| (root.ata("sda", id), format!("ata-QEMU_HARDDISK_{id:.20}")),
        |root, id| (root.nvme("nvme0n1", id), format!("nvme-QEMU_NVMe_Ctrl_{id:.20}")),
        |root, id| (root.usb("sda", id), format!("usb-QEMU_QEMU_HARDDISK_{id}-0:0")),
    ];
    for attach in buses {
        let scene = Scene::healthy();
        let (disk, stock_link) = attach(&scene.pull_disk().root, &scene.volume);
        let device = disk.devpath.rsplit('/').next().unwrap();
        scene
            .link(&format!("by-id/{stock_link}"), device)
            .link(&format!("openstack/by-volume/{:.20}", scene.volume), device);
        scene.doctor("--no-cluster").reports(&["csi-link-missing"]);
        let found = scene.doctor("").reports(&["volume-not-staged", "csi-link-missing"]).json();

        let rule = found["findings"][1]["fix"].as_str().unwrap().lines().nth(1).unwrap();
        let pattern = rule.split_once("SYMLINK+=\"disk/").unwrap().1.trim_end_matches('"');
        let fill = |link: String, (name, value): (String, String)| link.replace(&format!("$env{{{name}}}"), &value);
        let link = disk.properties().into_iter().fold(pattern.to_owned(), fill);
        scene.link(&link, device).doctor("--no-cluster").finds_no_fault();
    }
}

#[test]
fn each_of_cinder_csis_five_names_is_enough() {
    let scene = Scene::healthy();
    let (id, scsi) = (&scene.volume, "scsi-0QEMU_QEMU_HARDDISK_");
    let wwn = format!("wwn-0x{}", id.replace('-', ""));
    scene.unstage();
    for name in
        [format!("virtio-{id:.20}"), format!("virtio-{id}"), format!("{scsi}{id:.20}"), format!("{scsi}{id}"), wwn]
    {
        scene.root.remove("/dev/disk/by-id");
        scene.link(&format!("by-id/{name}"), "vdb").doctor("").reports(&["volume-not-staged"]);
    }
}

#[test]
fn a_declared_volume_is_not_where_the_config_puts_it() {
    let (scene, id) = (Scene::healthy(), volume_id(0x9002));
    let disk = scene.root.virtio("vdc", &id);
    scene.format(&disk);
    scene.root.config(&format!("volumes: {{etcd: {{id: {id}, mount: /var/lib/etcd}}}}")).reboot();
    scene.link(&format!("openstack/by-volume/{id:.20}"), "vdc");
    scene.doctor("etcd").reports(&["volume-not-mounted"]).says("novanode volume mount etcd");
    scene.root.write("/var/lib/etcd/member/wal", "");
    scene.doctor("etcd").reports(&["data-on-root-disk"]).says("existing-data");
    scene.mount(&[(&disk.number, "/", "/var/lib/etcd")]).doctor("etcd").finds_no_fault();
    disk.with("size", (GIB / 512).to_string());
    scene.doctor("etcd").reports(&["filesystem-not-grown"]).says("novanode volume grow etcd");
}

#[test]
fn a_declared_volumes_tag_leads_nowhere() {
    let scene = Scene::healthy();
    scene.root.config("volumes: {data: {tag: data, mount: /data}}").reboot();
    scene.doctor("data").reports(&["volume-not-mounted"]).says("volume data is not mounted at /data");
}

#[test]
fn the_fixes_for_an_undeclared_scsi_volume_with_a_partition_need_no_declaration() {
    let (scene, id) = (Scene::healthy(), volume_id(0x9009));
    let partition = scene.root.scsi("sda", &id, &id).sized(GIB).partition(1);
    scene.format(&partition);
    scene.link(&format!("openstack/by-volume/{id:.20}"), "sda").mount(&[(&partition.number, "/", "/srv")]);
    partition.with("size", (GIB / 512).to_string());
    scene.doctor(&id).reports(&["filesystem-not-grown"]).says("resize2fs /dev/sda1");

    let extended =
        crate::scene::merged(crate::nova_cinder::volume(&id, "in-use", &[&scene.instance]), json!({"size": 2}));
    scene.world.cloud.answer(format!("volumes/{id}"), 200, json!({"volume": extended}));
    let commands = scene.doctor(&format!("--cloud {id}")).commands("device-not-grown", "echo");
    assert_eq!(commands, ["echo 1 >/sys/class/block/sda/device/rescan"]);
}

#[test]
fn the_root_volume_has_room_behind_its_partition() {
    let (scene, id) = (Scene::healthy(), volume_id(0x9009));
    let disk = scene.root.scsi("sda", &id, &id).sized(GIB);
    let partition = disk.partition(1).with("start", "2048");
    scene.format(&partition);
    scene.link(&format!("openstack/by-volume/{id:.20}"), "sda");

    // Any other partition may be small on purpose.
    scene.mount(&[(&partition.number, "/", "/srv")]).doctor(&id).finds_no_fault();
    let found = scene.mount(&[(&partition.number, "/", "/")]).doctor(&id).reports(&["partition-not-grown"]);
    found.says(&format!("novanode volume grow {id} --partition")).says("grow-root: true");
}

#[test]
fn the_kernel_has_made_a_filesystem_read_only() {
    let with_options = |scene: &Scene, of_mount: &str, of_filesystem: &str| {
        let table = scene.root.read("/proc/self/mountinfo");
        let changed = table.replace("rw - ext4 none rw", &format!("{of_mount} - ext4 none {of_filesystem}"));
        scene.root.write("/proc/self/mountinfo", changed);
        let found = scene.doctor("");
        scene.root.write("/proc/self/mountinfo", table);
        found
    };

    let of_pod = Scene::healthy();
    with_options(&of_pod, "ro", "ro").finds_no_fault();
    for options in ["ro,errors=remount-ro", "rw,emergency_ro"] {
        with_options(&of_pod, "rw", options).reports(&["volume-broken"]).says("read-only").says("stop every pod");
    }

    let declared = Scene::with_tagged_volume();
    with_options(&declared, "rw", "ro").reports(&["volume-broken"]).says("novanode volume unmount etcd");
}
