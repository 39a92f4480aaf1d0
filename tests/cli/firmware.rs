//! What DMI proves, and when the saved identity counts.

use crate::support::node::{ClosedPort, provider_id, service, side_by_side};
use crate::support::root::Root;
use crate::support::{INSTANCE, OTHER_INSTANCE, document};

/// `INSTANCE` as SMBIOS before 2.6 shows it.
const SWAPPED: &str = "3e1c6f8a-b752-094d-b1e4-7c9d0f2a6b35";

fn booted_once() -> Root {
    let node = Root::instance();
    node.write("/etc/machine-id", "5c1f0e7a9b3d4e62a8c47d10f2b6e391\n").boot("").exits(0);
    node.reboot();
    node
}

#[test]
fn novas_firmware_alone_proves_the_uuid() {
    for product in ["OpenStack Nova", "OpenStack Compute"] {
        let node = Root::new();
        node.firmware(product, &INSTANCE.to_uppercase(), INSTANCE).nova("identity --json").finds(INSTANCE, "dmi");
    }
}

#[test]
fn a_source_that_contradicts_the_firmware_is_never_used() {
    let (node, liar) = (Root::new(), service(document(OTHER_INSTANCE, &[])));
    node.nova_firmware(INSTANCE).drive_says(&document(OTHER_INSTANCE, &[]));
    for source in [format!("--metadata-url {}", liar.url()), format!("--config-drive {}", node.drive())] {
        let log = node.nova(&format!("boot {source}")).exits(0).stderr;
        let is_alarm = |line: &str| ["warning", INSTANCE, OTHER_INSTANCE].iter().all(|word| line.contains(word));
        assert!(log.lines().any(is_alarm), "{log}");
        assert_eq!([node.variable("NOVANODE_INSTANCE_ID"), node.variable("NOVANODE_NAME")], [INSTANCE, ""]);
    }
}

#[test]
fn a_liar_is_not_used_even_when_dmi_is_not_among_the_sources() {
    let node = Root::instance();
    node.nova_firmware(OTHER_INSTANCE).config("identity: {sources: [config-drive]}");
    node.boot("").exits(3).says(INSTANCE).says(OTHER_INSTANCE);
}

#[test]
fn a_lying_drive_does_not_hide_a_truthful_service() {
    let (node, service) = (Root::instance(), service(document(OTHER_INSTANCE, &[])));
    let sources = format!("--config-drive {} --metadata-url {}", node.drive(), service.url());
    let found = node.nova_firmware(OTHER_INSTANCE).nova(&format!("identity --json {sources}"));
    found.finds(OTHER_INSTANCE, "metadata-service");
}

#[test]
fn firmware_that_proves_nothing_raises_no_alarm_and_gives_no_identity() {
    let zeros = "00000000-0000-0000-0000-000000000000";
    let cases = [
        ("VMware Virtual Platform", OTHER_INSTANCE, "VMware-42 1a"),
        ("PowerEdge R650", OTHER_INSTANCE, OTHER_INSTANCE),
        ("OpenStack Nova", SWAPPED, INSTANCE),
        ("OpenStack Nova", INSTANCE, OTHER_INSTANCE),
        ("OpenStack Nova", "", OTHER_INSTANCE),
        ("OpenStack Nova", zeros, zeros),
    ];
    side_by_side(cases, |(product, uuid, serial)| {
        let node = Root::instance();
        node.firmware(product, uuid, serial).nova("provider-id --timeout 0").exits(3);
        let finished = node.nova(&format!("provider-id --config-drive {}", node.drive()));
        assert_eq!(finished.prints(&provider_id(INSTANCE)).stderr, "");
    });
}

#[test]
fn the_saved_identity_counts_in_either_byte_order() {
    for uuid in [INSTANCE, SWAPPED] {
        let node = booted_once();
        node.firmware("KVM", uuid, "").nova("identity --json").finds(INSTANCE, "saved");
        node.nova("boot").exits(0);
        assert_eq!(node.variable("NOVANODE_AVAILABILITY_ZONE"), "zone-a");
    }
}

#[test]
fn the_saved_identity_does_not_count_without_the_firmwares_word() {
    let node = booted_once();
    node.nova("provider-id --timeout 0").exits(3);
    node.firmware("KVM", OTHER_INSTANCE, "").nova("provider-id --timeout 0").exits(3);
    let found = node.nova_firmware(OTHER_INSTANCE).nova("identity --json").finds(OTHER_INSTANCE, "dmi");
    found.never_says("zone-a");
}

#[test]
fn a_node_with_proof_does_not_wait_out_a_dead_service() {
    side_by_side([(booted_once(), "saved identity"), (Root::new(), "firmware")], |(node, source)| {
        let (node, port) = (node.nova_firmware(INSTANCE), ClosedPort::new());
        node.start(&format!("boot --timeout forever --metadata-url {}", port.url())).finish().exits(0).says(source);
        assert_eq!(node.variable("NOVANODE_INSTANCE_ID"), INSTANCE);
    });
}

#[test]
fn a_damaged_saved_identity_is_passed_over_and_mended() {
    let node = booted_once();
    node.write("/var/lib/novanode/identity.json", "{\"version\": 1, \"uu").nova_firmware(INSTANCE);
    node.nova("identity --json").finds(INSTANCE, "dmi");
    node.boot("").exits(0);
    node.nova("identity --json").finds(INSTANCE, "saved");
}
