//! Nova's device tags.

use crate::support::node::{ClosedPort, service};
use crate::support::root::Root;
use crate::support::{INSTANCE, OTHER_INSTANCE, document, drives, scsi_device, virtio_device, volume_id};

/// Volumes 1 and 2 are attached, as vdb and vdc. The drive tags these.
fn booted_with(tagged: &[(&str, &str)]) -> Root {
    let node = Root::new();
    node.virtio("vdb", &volume_id(1));
    node.virtio("vdc", &volume_id(2));
    node.drive_says(&document(INSTANCE, tagged)).boot("").exits(0);
    node
}

#[test]
fn a_tag_names_a_disk_and_its_link() {
    let node = booted_with(&[(&volume_id(2), "data"), (&volume_id(3), "late")]);
    node.nova("volume path tag:data").prints("/dev/vdc");
    node.nova("volume path tag:Data").exits(3).says("known tags: data, late");
    node.nova("volume path tag:late").exits(3).says(&volume_id(3));
    assert_eq!(node.virtio("vdd", &volume_id(3)).tag().unwrap(), "late");
    assert_eq!(node.virtio("vde", &volume_id(4)).tag(), None);
}

#[test]
fn a_tag_is_looked_up_without_a_boot_and_nothing_is_kept() {
    let (node, service) = (Root::new(), service(document(INSTANCE, &[(&volume_id(1), "data")])));
    node.virtio("vdb", &volume_id(1));
    node.keeps("/", || node.nova(&format!("volume path tag:data --metadata-url {}", service.url())).prints("/dev/vdb"));
}

/// A node that has never booted, whose config drive tags volume 1 as `data` and volume 3 as `old`.
fn beside_a_drive(service_url: &str) -> Root {
    let node = Root::new();
    node.virtio("vdb", &volume_id(1));
    node.virtio("vdc", &volume_id(2));
    node.virtio("vdd", &volume_id(3));
    node.drive_says(&document(INSTANCE, &[(&volume_id(1), "data"), (&volume_id(3), "old")]));

    node.virtio("vde", "");
    drives::iso(&node.path("/dev/vde"), node.drive().as_ref(), "config-2", &drives::NOVA_ISO_OPTIONS);
    node.config(&format!(
        "identity: {{metadata-urls: [{service_url}]}}\nvolumes: {{data: {{tag: data, mount: /data, format: if-blank}}}}"
    ));
    node
}

#[test]
fn before_any_boot_the_services_tags_come_before_the_drives() {
    let service = service(document(INSTANCE, &[(&volume_id(2), "data")]));
    let node = beside_a_drive(&service.url());

    node.keeps("/", || {
        node.nova("volume path tag:data").prints("/dev/vdc");
        node.nova("volume path tag:old").prints("/dev/vdd");
        node.nova("boot --dry-run")
            .exits(0)
            .says("from the config drive")
            .says("ext4 on /dev/vdc and mount it at /data");
    });
}

#[test]
fn the_drives_tags_stand_if_the_service_is_down_or_speaks_of_another_instance() {
    let (down, misrouted) = (ClosedPort::new(), service(document(OTHER_INSTANCE, &[(&volume_id(2), "data")])));

    for url in [down.url(), misrouted.url()] {
        beside_a_drive(&url).nova("volume path tag:data").prints("/dev/vdb");
    }
    assert_eq!(misrouted.requests().len(), 1);
}

#[test]
fn the_services_tags_come_first_then_the_saved_ones_then_the_drives() {
    let node = booted_with(&[(&volume_id(1), "data")]);
    let service = service(document(INSTANCE, &[(&volume_id(2), "data")]));
    node.nova(&format!("boot --metadata-url {}", service.url())).exits(0);
    node.nova("volume path tag:data").prints("/dev/vdc");
    node.reboot().boot("").exits(0);
    node.nova("volume path tag:data").prints("/dev/vdc");
}

#[test]
fn a_volume_attached_after_boot_is_looked_up_in_the_service_within_the_budget() {
    let (node, service) = (booted_with(&[]), service(document(INSTANCE, &[(&volume_id(2), "data")])));
    node.config(&format!("identity: {{metadata-urls: [{}]}}", service.url()));
    for _ in 0..6 {
        node.nova("volume path tag:data").prints("/dev/vdc");
    }
    let requests = service.requests();
    assert!(requests.windows(5).all(|five| (five[4].at - five[0].at).as_secs() >= 10), "{requests:?}");
}

#[test]
fn another_instances_tags_are_never_used() {
    let node = booted_with(&[(&volume_id(1), "data")]);
    let misrouted = service(document(INSTANCE, &[(&volume_id(2), "data")]));
    node.clone_as(OTHER_INSTANCE).nova("volume path tag:data --timeout 0").exits(3);
    node.boot("").exits(0);
    node.nova(&format!("volume path tag:data --metadata-url {}", misrouted.url())).exits(3);
    node.config(&format!("identity: {{metadata-urls: [{}]}}", misrouted.url())).nova("volume path tag:data").exits(3);
    assert_eq!(misrouted.requests().len(), 2);
}

#[test]
fn one_tag_on_two_disks_is_refused_and_links_neither() {
    let node = booted_with(&[(&volume_id(1), "data"), (&volume_id(3), "data")]);
    node.nova("volume path tag:data").exits(4).says(&volume_id(1)).says(&volume_id(3));
    assert_eq!(node.virtio("vdd", &volume_id(3)).tag(), None);
}

#[test]
fn of_novas_devices_only_the_tagged_volumes_can_be_named_by_a_tag() {
    let (tagged, untagged) = (volume_id(1), volume_id(2));
    let (on_virtio, on_scsi) = (Root::new(), Root::new());
    for (name, serial) in [("vda", ""), ("vdb", &tagged), ("vdc", &untagged)] {
        on_virtio.virtio(name, serial);
    }
    for (name, serial) in [("sda", ""), ("sdb", &tagged), ("sdc", &untagged)] {
        on_scsi.scsi(name, serial, if serial.is_empty() { "drive-scsi0-0-0-1" } else { serial });
    }

    for (node, prefix, disks) in [
        (on_virtio, "/dev/vd", [virtio_device(None, "scratch", 4), virtio_device(Some(&tagged), "data", 6)]),
        (on_scsi, "/dev/sd", [scsi_device(None, "scratch"), scsi_device(Some(&tagged), "data")]),
    ] {
        let mut served = document(INSTANCE, &[]);
        served["devices"].as_array_mut().unwrap().splice(..0, disks);
        let service = service(served);
        node.config(&format!("identity: {{metadata-urls: [{}]}}", service.url())).nova("boot").exits(0);

        node.nova("volume path tag:data").prints(&format!("{prefix}b"));
        node.nova(&format!("volume path {untagged}")).prints(&format!("{prefix}c"));
        node.nova("volume path tag:uplink").exits(3).says("known tags: data, scratch\n");
    }
}

#[test]
fn no_tag_makes_a_link_outside_its_directory() {
    for (tag, link) in [
        ("my data", Some(r"my\x20data")),
        ("..", Some(r"\x2e\x2e")),
        (".", Some(r"\x2e")),
        ("a\nB=$c\\", Some(r"a\x0aB=\x24c\x5c")),
        ("données", Some("données")),
        ("data-part1", Some(r"data\x2dpart1")),
        ("data-parts", Some("data-parts")),
        ("../../sda", None),
    ] {
        let node = booted_with(&[(&volume_id(3), tag)]);
        assert_eq!(node.virtio("vdd", &volume_id(3)).tag().as_deref(), link);
    }
}

#[test]
fn a_tag_that_has_moved_is_refused_until_it_is_accepted() {
    let node = booted_with(&[(&volume_id(2), "data")]);
    // What a real mount of volume 1 leaves behind.
    let used = serde_json::json!({"instance": INSTANCE, "tag": "data", "volume": volume_id(1)});
    node.write("/var/lib/novanode/volumes.json", format!(r#"{{"version": 1, "volumes": [], "tags": [{used}]}}"#));
    node.config("volumes: {data: {tag: data, mount: /data, format: if-blank}}");
    node.boot("--dry-run").exits(4).says(&volume_id(1)).says(&volume_id(2)).says("--accept-new-volume data");
    node.boot("--dry-run --accept-new-volume data").exits(0).says("ext4 on /dev/vdc and mount it at /data");
    node.boot("--accept-new-volume date").exits(2);
}

#[test]
fn an_id_and_a_tag_that_turn_out_to_be_one_disk_are_a_config_error() {
    let node = booted_with(&[(&volume_id(1), "data")]);
    node.config(&format!("volumes: {{a: {{tag: data, mount: /a}}, b: {{id: {}, mount: /b}}}}", volume_id(1)));
    node.boot("--dry-run").exits(2).says("both claim");
    node.nova("volume mount a --dry-run --format if-blank").exits(2).says("both claim");
}
