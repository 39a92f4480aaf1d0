//! Finding and reading the config drive.

use crate::support::disks::Disk;
use crate::support::drives::{self, NOVA_ISO_OPTIONS};
use crate::support::node::{provider_id, service};
use crate::support::root::Root;
use crate::support::{INSTANCE, OTHER_INSTANCE, document, volume_id};
use serde_json::json;
use std::path::Path;

impl Root {
    /// Makes an image of the drive's directory, as Nova does.
    pub fn burn(&self, image: &Path, label: &str) {
        drives::iso(image, self.drive().as_ref(), label, &NOVA_ISO_OPTIONS);
    }

    fn burn_another_instances(&self, image: &Path) {
        self.drive_says(&document(OTHER_INSTANCE, &[])).burn(image, "config-2");
        self.drive_says(&document(INSTANCE, &[]));
    }

    /// An md array or a device-mapper map that is made of these devices.
    fn stacked(&self, name: &str, members: &[&str]) -> Disk<'_> {
        members.iter().fold(self.disk(name, "virtual"), |disk, member| disk.with(&format!("slaves/{member}"), ""))
    }

    #[track_caller]
    fn finds_its_drive(&self) {
        self.nova("identity --json --timeout 1m").finds(INSTANCE, "config-drive");
    }
}

#[test]
fn novas_drive_gives_every_field() {
    let node = Root::instance();
    node.burn(&node.ata("sr0", "QM00003").image(), "config-2");
    assert_eq!(node.nova("provider-id").prints(&provider_id(INSTANCE)).stderr, "");
    let expected = json!({
        "uuid": INSTANCE,
        "provider_id": provider_id(INSTANCE),
        "name": "Node 1",
        "hostname": "node-1",
        "availability_zone": "zone-a",
        "project_id": document(INSTANCE, &[])["project_id"],
        "source": "config-drive",
        "meta": {},
    });
    assert_eq!(node.nova("identity --json").exits(0).json(), expected);
    node.nova("identity").exits(0).says(INSTANCE).says("zone-a");
}

#[test]
fn an_iso_is_read_whichever_tree_has_the_long_names() {
    for options in [&NOVA_ISO_OPTIONS[..], &["-J"], &["-r"], &["-l"], &["-iso-level", "4"]] {
        for label in ["config-2", "CONFIG-2"] {
            let node = Root::instance();
            drives::iso(&node.ata("sr0", "QM00003").image(), node.drive().as_ref(), label, options);
            node.finds_its_drive();
        }
    }
}

#[test]
fn fat_is_read_in_every_width_and_sector_size() {
    for (label, mebibytes, options) in [
        ("config-2", 64, ""),
        ("config-2", 2, "-F 12 -s 1"),
        ("CONFIG-2", 16, "-F 16 -s 1"),
        ("config-2", 64, "-F 32"),
        ("CONFIG-2", 8, "-F 12 -S 4096"),
        ("CONFIG-2", 64, "-F 16 -S 4096 -s 1"),
        ("CONFIG-2", 300, "-F 32 -S 4096 -s 1"),
    ] {
        let (node, mut long) = (Root::new(), document(INSTANCE, &[]));
        long["meta"] = json!({"spans many clusters": "x".repeat(200_000)});
        let options: Vec<&str> = options.split_whitespace().collect();
        drives::fat(
            &node.virtio("vdb", "").image(),
            node.drive_says(&long).drive().as_ref(),
            label,
            mebibytes,
            &options,
        );
        node.finds_its_drive();
    }
}

#[test]
fn ironics_drive_is_a_partition_of_the_root_disk() {
    let node = Root::instance();
    let disk = node.nvme("nvme0n1", "S4EWNX0R123456");
    disk.partition(1);
    node.burn(&disk.partition(2).image(), "config-2");
    node.finds_its_drive();
}

#[test]
fn ironics_drive_is_found_on_software_raid() {
    let node = Root::instance();
    node.nvme("nvme0n1", "S4EWNX0R123456").partition(1);
    node.ata("sda", "WD-0042").partition(1);
    let array = node.stacked("md127", &["nvme0n1p1", "sda1"]);
    array.partition(1);

    node.burn(&array.partition(2).image(), "config-2");
    node.finds_its_drive();
}

#[test]
fn ironics_drive_is_found_on_a_multipath_disk() {
    let node = Root::instance();
    node.ata("sda", "SAN-0042");
    node.ata("sdb", "SAN-0042");
    node.stacked("dm-0", &["sda", "sdb"]).with("dm/uuid", "mpath-3600a0980\n");

    let partition = node.stacked("dm-1", &["dm-0"]).with("dm/uuid", "part4-mpath-3600a0980\n");
    node.burn(&partition.image(), "config-2");
    node.finds_its_drive();
}

#[test]
fn a_drive_on_a_pods_iscsi_disk_is_somebody_elses() {
    for (serial, is_virtual) in [(volume_id(7), false), (volume_id(7), true), ("beaf11".into(), true)] {
        let node = Root::new();
        if is_virtual {
            node.virtio("vda", "");
        }
        node.drive_says(&document(OTHER_INSTANCE, &[])).burn(&node.iscsi("sdb", &serial).image(), "config-2");
        node.config("identity: {sources: config-drive}").nova("provider-id --timeout 0").exits(3);

        // VMware's CD-ROM.
        let drive = node.scsi("sr0", "", "").with("device/vendor", "NECVMWar\n");
        node.drive_says(&document(INSTANCE, &[])).burn(&drive.image(), "config-2");
        node.finds_its_drive();
    }
}

#[test]
fn a_drive_on_an_array_with_a_volume_in_it_or_on_a_logical_volume_is_somebody_elses() {
    let node = Root::instance();
    node.virtio("vda", "");
    node.virtio("vdb", &volume_id(1)).partition(1);
    node.disk("loop0", "virtual");
    node.stacked("md0", &["vdb1"]);

    node.burn_another_instances(&node.stacked("md1", &["vda", "md0"]).partition(2).image());
    node.burn_another_instances(&node.stacked("md2", &["loop0"]).partition(2).image());
    node.burn_another_instances(&node.stacked("dm-0", &["vda"]).with("dm/uuid", "LVM-nested\n").image());
    node.burn(&node.ata("sr0", "QM00003").image(), "config-2");
    node.finds_its_drive();
}

#[test]
fn a_drive_with_another_label_counts_only_when_it_is_named() {
    let node = Root::instance();
    node.burn(&node.virtio("vdb", "").image(), "cidata");
    node.nova("provider-id --timeout 1s").exits(3).says("config-2");
    node.nova(&format!("provider-id --config-drive {}", node.typed("/dev/vdb"))).prints(&provider_id(INSTANCE));
}

#[test]
fn a_drive_on_a_cinder_volume_is_somebody_elses() {
    let node = Root::instance();
    node.burn_another_instances(&node.virtio("vda", &volume_id(1)).image());
    node.burn_another_instances(&node.scsi("sda", &volume_id(2), "drive-scsi0").partition(2).image());
    node.nova("provider-id --timeout 1s").exits(3).never_says(OTHER_INSTANCE);
    node.burn(&node.virtio("vdb", "").image(), "config-2");
    node.finds_its_drive();
}

#[test]
fn a_drive_on_a_vmware_volume_that_the_config_names_is_somebody_elses() {
    let node = Root::instance();
    node.config(&format!("volumes: {{old: {{id: {}}}}}", volume_id(1)));
    node.burn_another_instances(&node.vmware("sdb", &volume_id(1)).image());
    node.nova("provider-id --timeout 1s").exits(3).never_says(OTHER_INSTANCE);
}

#[test]
fn two_drives_count_only_if_they_agree() {
    let node = Root::instance();
    node.burn(&node.ata("sr0", "QM00003").image(), "config-2");
    let second = node.virtio("vdb", "");
    node.burn(&second.image(), "CONFIG-2");
    node.finds_its_drive();
    node.burn_another_instances(&second.image());
    node.start("provider-id --timeout forever").finish().exits(3).says(INSTANCE).says(OTHER_INSTANCE);
}

#[test]
fn a_drive_that_turns_up_late_is_found() {
    let node = Root::instance();
    let waiting = node.start("provider-id --timeout forever").waits_saying("waiting for this instance's identity");
    node.burn(&node.path("/late.iso"), "config-2");
    std::fs::rename(node.path("/late.iso"), node.ata("sr0", "QM00003").image()).unwrap();
    waiting.finish().exits(0).says(&provider_id(INSTANCE));
}

#[test]
fn a_missing_or_unusable_drive_does_not_hide_the_service() {
    let (node, service) = (Root::new(), service(document(INSTANCE, &[])));
    node.config(&format!("identity: {{metadata-urls: [{}], timeout: forever}}", service.url()));
    node.start("provider-id").finish().exits(0).says(&provider_id(INSTANCE));
    node.drive_says(&json!({"uuid": "i-0000002a"})).burn(&node.ata("sr0", "QM00003").image(), "config-2");
    node.nova("identity --json").finds(INSTANCE, "metadata-service");
}

#[test]
fn the_drive_comes_first_unless_the_command_line_or_the_config_says_otherwise() {
    let (node, service) = (Root::instance(), service(document(OTHER_INSTANCE, &[])));
    let url = service.url();
    node.burn(&node.ata("sr0", "QM00003").image(), "config-2");
    node.config(&format!("identity: {{metadata-urls: [{url}]}}")).finds_its_drive();
    node.nova(&format!("provider-id --timeout 0 --config-drive {}", node.typed("/absent"))).exits(3);
    assert!(service.requests().is_empty());
    node.nova(&format!("identity --json --metadata-url {url}")).finds(OTHER_INSTANCE, "metadata-service");
    node.config(&format!("identity: {{metadata-urls: [{url}], sources: [metadata-service, config-drive]}}"));
    node.nova("identity --json").finds(OTHER_INSTANCE, "metadata-service");
}
