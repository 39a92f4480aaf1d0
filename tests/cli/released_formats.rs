//! What earlier releases stored still takes effect. The files are in tests/fixtures.

use crate::support::disks::{Disk, SIZE};
use crate::support::http::{Reply, Request, Server};
use crate::support::node::CLOUD_CONF;
use crate::support::process::{Finished, run};
use crate::support::root::Root;
use crate::support::units::KUBELET;
use crate::support::{INSTANCE, OTHER_INSTANCE, document, volume_id};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/0.1");

impl Root {
    /// A joined node with no config file, whose etcd volume is mounted and whose data volume failed its check.
    pub fn as_released() -> Self {
        let node = Self::instance();
        run(Command::new("cp").arg("-r").arg(format!("{FIXTURES}/root/.")).arg(node.path("/")));
        run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(node.path("/")));
        node.install_kubeadm().join().firmware("Other", INSTANCE, "").shows_mount("254:0", "/dev/vdb", "/var/lib/etcd");
        let disks = [node.virtio("vdb", &volume_id(1)), node.virtio("vdc", &volume_id(2))];
        let inode = |disk: &Disk| node.path(&format!("/sys{}", disk.devpath)).metadata().unwrap().ino().to_string();
        for file in ["arrivals", "volumes/etcd", "volumes/data"].map(|name| format!("/run/novanode/{name}.json")) {
            node.write(
                &file,
                node.read(&file).replace("424242", &inode(&disks[0])).replace("434343", &inode(&disks[1])),
            );
        }
        node
    }

    fn gate_check(&self, unit: &str) -> Finished {
        self.run(&["gate", "check", unit])
    }

    fn with_blank_etcd(&self, place: &str) -> &Self {
        self.config(&format!("volumes: {{etcd: {{id: {}, {place}, format: if-blank}}}}", volume_id(1)));
        self.reboot().remove("/proc")
    }
}

#[test]
fn an_upgrade_without_a_reboot_keeps_the_gates_as_they_were() {
    let node = Root::as_released();
    node.nova("doctor --no-cluster").says("novanode is keeping containerd.service from running");
    node.gate("etcd.service").exits(0);
    node.gate_check("containerd.service").exits(3).says("its check failed");
    node.gate_check(KUBELET).exits(0);
    assert!(node.read("/run/novanode/kubelet.env").contains(&format!("openstack://RegionOne/{INSTANCE}")));
    node.remove("/proc").gate("etcd.service").exits(3).says("was unmounted from /var/lib/etcd");
}

#[test]
fn the_plan_stands_in_for_a_broken_config() {
    let node = Root::as_released();
    let stored =
        |node: &Root| serde_json::from_str::<serde_json::Value>(&node.read("/run/novanode/plan.json")).unwrap();
    let before = stored(&node);
    node.reboot().config("[").nova("gate install").exits(2).says("stays in force");
    node.gate("etcd.service").exits(3).says(&volume_id(1));
    for (name, volume) in before["config"]["volumes"].as_object().unwrap() {
        let after = &stored(&node)["config"]["volumes"][name];
        assert!(volume.as_object().unwrap().iter().all(|(key, value)| after[key] == *value), "{after}");
    }
}

#[test]
fn the_saved_identity_is_enough_for_a_boot() {
    let node = Root::as_released();
    let found = node.reboot().nova("identity --json --timeout 0s").finds(INSTANCE, "saved").json();
    assert_eq!([&found["name"], &found["availability_zone"]], ["Node 1", "zone-a"]);
}

#[test]
fn the_record_beside_the_credentials_holds_a_clone() {
    let node = Root::as_released();
    node.remove("/var/lib/novanode").clone_as(OTHER_INSTANCE).firmware("Other", OTHER_INSTANCE, "");
    node.config("volumes: {}").boot("").exits(4).says(&format!("belongs to instance {INSTANCE}"));
}

#[test]
fn ids_and_tags_still_make_links() {
    let node = Root::as_released();
    node.virtio("vdd", &volume_id(1)).is_linked_as(&volume_id(1));
    assert_eq!(node.virtio("vde", &volume_id(2)).tag().unwrap(), "data");
    node.nova("volume path tag:scratch").exits(4).says("local disk");
}

#[test]
fn the_ledger_still_forbids() {
    let node = Root::as_released();
    let probe = node.with_blank_etcd("mount: /var/lib/etcd").nova("volume probe etcd --json").json();
    assert_eq!(probe["action"], "refuse");
    assert_eq!(
        node.remove("/var/lib/novanode/volumes.json").nova("volume probe etcd --json").json()["action"],
        "format"
    );

    let node = Root::as_released();
    node.with_blank_etcd("binds: {etcd: /var/lib/etcd}")
        .boot("--dry-run")
        .exits(4)
        .says("showed the volume's directory /,");

    let node = Root::as_released();
    node.remove("/var/lib/novanode/tags.json").remove("/run/novanode/volumes").remove("/run/novanode/plan.json");
    node.config("volumes: {data: {tag: data, mount: /data}}")
        .drive_says(&document(INSTANCE, &[(&volume_id(1), "data")]));
    node.boot("--dry-run").exits(4).says(&format!("has moved from {}", volume_id(2)));
}

#[test]
fn a_format_that_was_cut_short_is_known_by_its_marker() {
    let marker = fs::read_to_string(format!("{FIXTURES}/volume/marker")).unwrap();
    for (marker, action) in [(marker.replace("version 1", "version 2"), "refuse"), (marker, "format")] {
        let node = Root::new();
        node.virtio("vdb", &volume_id(1)).write_at(SIZE - (1 << 20), marker.as_bytes());
        let probe = node.nova(&format!("volume probe {} --format if-blank --json", volume_id(1))).json();
        assert_eq!(probe["action"], action, "{probe}");
    }
}

#[test]
fn cloud_conf_and_the_drop_ins_are_known_for_ours() {
    let node = Root::as_released();
    node.reboot().config("region: RegionTwo\nvolumes: {}").boot("").exits(0);
    assert!(node.read(CLOUD_CONF).contains("RegionTwo"));
    assert!(!node.has("/etc/systemd/system/etcd.service.d"));
}

#[test]
fn what_was_seen_and_asked_since_the_kernel_started_is_remembered() {
    let node = Root::as_released();
    node.nova("volume path tag:data").prints("/dev/vdc");
    let asked = node.read("/run/novanode/tags-asked.json");
    assert!(asked.contains("\"answered_at\": 1.25") && !asked.contains("\"at\": 1.5,"), "{asked}");

    // Without an identity, a disk that is taken for new waits for no tag.
    node.remove("/run/novanode/identity.json").remove("/run/novanode/plan.json").remove("/sys/class/block/vdc");
    node.nova("udev settle").exits(0);
    assert!(node.read("/run/novanode/arrivals.json").contains("\"tag_due_since\": null"));

    let fails_once =
        |request: &Request| Reply::new(if request.number == 0 { 500 } else { 200 }, document(INSTANCE, &[]));
    let service = Server::on_loopback(fails_once);
    node.config("volumes: {}").nova(&format!("boot --metadata-url {}", service.url())).exits(0);
    assert!(node.read("/run/novanode/metadata-requests.json").contains(" 1.25,"));
}

#[test]
fn what_install_placed_and_what_a_removal_left_are_known_again() {
    let node = Root::new();
    for state in ["installed", "removed"] {
        run(Command::new("cp").arg("-r").arg(format!("{FIXTURES}/{state}/.")).arg(node.path("/")));
    }
    assert_eq!(node.names_below("/").len(), 4);
    node.nova("uninstall --purge").exits(0).says("volume etcd");
    assert!(node.names_below("/").is_empty());
}

fn with_files_of_the_second_release(part: &str) -> Root {
    let node = Root::instance();
    run(Command::new("cp").arg("-r").arg(format!("{FIXTURES}/../second/{part}/.")).arg(node.path("/")));
    node
}

#[test]
fn the_second_releases_plan_stands_in_for_a_broken_config() {
    let node = with_files_of_the_second_release("root");
    node.reboot().config("[").nova("gate install").exits(2).says("stays in force");

    node.gate("backup.service").exits(3).says("volume backup");
    assert!(node.read("/run/novanode/plan.json").contains("\"key\": \"random\""));
}

#[test]
fn what_its_removal_left_of_an_encrypted_volume_is_known_again() {
    let node = with_files_of_the_second_release("removed");
    assert_eq!(node.names_below("/etc").len(), 3);

    node.nova("uninstall --purge").exits(0).says("volume etcd");
    assert!(node.names_below("/etc").is_empty());
}
