//! `udev identify`: the properties that the by-volume links are made of.

use crate::support::node::service;
use crate::support::process::finish;
use crate::support::root::Root;
use crate::support::{INSTANCE, document, volume_id};

fn declaring(id: &str) -> String {
    format!("volumes: {{data: {{id: {id}}}}}")
}

#[test]
fn each_bus_gives_as_much_of_the_id_as_it_shows_to_disks_and_partitions() {
    let (node, id) = (Root::new(), volume_id(1));
    let short = &id[..20];
    for (disk, shown) in [
        (node.virtio("vdb", &id), short),
        (node.virtio("vdc", &id.to_uppercase()), short),
        (node.scsi("sda", &id, &id), &id),
        (node.scsi("sdb", &id, short), &id),
        (node.scsi("sdc", &id, "drive-scsi0-0-0-4"), &id),
        (node.scsi("sdd", short, short), short),
        (node.scsi("sde", short, &id), &id),
        (node.ata("sdf", &id), short),
        (node.usb("sdg", &id), &id),
        (node.nvme("nvme0n1", &id), short),
    ] {
        disk.is_linked_as(shown);
        disk.partition(1).is_linked_as(shown);
    }
}

#[test]
fn a_disk_without_a_volume_id_gets_no_link() {
    let (node, id) = (Root::new(), volume_id(1));
    node.config(&declaring(&id));
    for disk in [
        node.virtio("vda", ""),
        node.virtio("vdb", &id[..19]),
        node.virtio("vdc", "../../../etc/passwd.."),
        node.virtio("vdd", &id.replace('-', "")),
        node.scsi("sda", "", "drive-scsi0-0-0-0"),
        node.ata("sdb", "QM00001"),
        node.usb("sdc", "1-0000:00:05.0-1"),
        node.vmware("sdd", &volume_id(2)),
        node.nvme("nvme0n1", "S4EWNX0R123456"),
    ] {
        assert_eq!(disk.properties(), [].into(), "{}", disk.devpath);
    }
}

#[test]
fn a_vmware_wwn_counts_once_it_equals_a_known_id() {
    let (node, id) = (Root::new(), volume_id(1));
    let disk = node.vmware("sdb", &id);
    node.nova(&format!("volume path {id}")).prints("/dev/sdb");
    disk.is_linked_as(&id);
    node.remove("/var/lib/novanode").config(&declaring(&id));
    disk.is_linked_as(&id);
}

#[test]
fn the_whole_id_comes_from_any_witness_and_outlasts_it() {
    let id = volume_id(1);
    let tagging = service(document(INSTANCE, &[(&id, "data")]));
    let witnesses: [&dyn Fn(&Root); 4] = [
        &|node| drop(node.config(&declaring(&id)).boot("").exits(0)),
        &|node| drop(node.nova(&format!("boot --metadata-url {}", tagging.url())).exits(0)),
        &|node| drop(node.csi_stages(&id).boot("").exits(0)),
        &|node| drop(node.nova(&format!("volume path {id}")).exits(0)),
    ];
    for witness in witnesses {
        let node = Root::instance();
        let disk = node.virtio("vdb", &id);
        disk.is_linked_as(&id[..20]);
        witness(&node);
        disk.is_linked_as(&id);
        node.config("").csi_stages(&volume_id(2)).reboot();
        disk.is_linked_as(&id);
    }
}

#[test]
fn only_cinders_csi_records_count_in_each_of_their_places() {
    for dir in [
        "plugins/kubernetes.io/csi/cinder.csi.openstack.org/9f2c",
        "plugins/kubernetes.io/csi/pv/pvc-7",
        "plugins/kubernetes.io/csi/volumeDevices/pvc-7/data",
        "pods/5e1f/volumes/kubernetes.io~csi/pvc-7",
    ] {
        let (node, id) = (Root::new(), volume_id(1));
        let disk = node.csi_record(dir, "manila.csi.openstack.org", &id).virtio("vdb", &id);
        disk.is_linked_as(&id[..20]);
        node.csi_record(dir, "cinder.csi.openstack.org", &id);
        disk.is_linked_as(&id);
    }
}

#[test]
fn the_cloud_corrects_an_id_that_was_mistyped() {
    let (node, id) = (Root::new(), volume_id(1));
    let (disk, mistyped) = (node.virtio("vdb", &id), format!("{}f", &id[..35]));
    node.nova(&format!("volume path {mistyped}")).prints("/dev/vdb");
    node.csi_stages(&id);
    disk.is_linked_as(&id);
    node.nova(&format!("volume path {mistyped}")).exits(4).says(&id);
}

#[test]
fn a_broken_config_or_damaged_state_costs_no_link() {
    let (node, id) = (Root::new(), volume_id(1));
    let disk = node.virtio("vdb", &id);
    node.drive_says(&document(INSTANCE, &[(&volume_id(2), "other")])).config(&declaring(&id)).boot("").exits(0);
    node.config("volumes: [");
    disk.is_linked_as(&id);
    for path in node.files("/var/lib/novanode").into_keys().filter(|path| path.is_file()) {
        std::fs::write(path, "{\"version\": 1, \"vol").unwrap();
    }
    disk.is_linked_as(&id[..20]);
    node.remove("/var/lib/novanode").reboot();
    disk.is_linked_as(&id[..20]);
    // The rules hand over the ID that udev had.
    for (earlier, is_kept) in [(&id, true), (&volume_id(2), false)] {
        let finished = finish(node.command(&["udev", "identify", &disk.devpath]).env("NOVANODE_EARLIER_ID", earlier));
        assert_eq!(finished.exits(0).stdout.contains(earlier), is_kept);
    }
}

#[test]
fn the_helper_writes_nothing() {
    let (node, id) = (Root::new(), volume_id(1));
    let disk = node.config(&declaring(&id)).virtio("vdb", &id);
    node.keeps("/", || disk.is_linked_as(&id));
}

#[test]
fn a_device_that_is_gone_is_not_there() {
    assert_eq!(Root::new().nova("udev identify /devices/pci0000:00/virtio4/block/vdb").exits(3).stdout, "");
}

#[test]
fn only_a_change_that_needs_nothing_spares_udev_the_second_call() {
    let node = Root::as_released();
    let is_routine = |name: &str, action: &str| {
        let mut command =
            node.command(&["udev", "identify", &format!("/devices/pci0000:00/virtio-{name}/block/{name}")]);
        crate::support::process::run(command.env("ACTION", action)).contains(".NOVANODE_ROUTINE=1\n")
    };
    node.virtio("vdd", &volume_id(3));
    assert_eq!(
        [is_routine("vdb", "change"), is_routine("vdb", "add"), is_routine("vdd", "change")],
        [true, false, false]
    );
    node.write("/sys/devices/pci0000:00/virtio-vdb/block/vdb/size", "999999\n");
    assert!(!is_routine("vdb", "change"));
}
