//! `status`, and what the gates and `doctor` make of the same node.

use crate::support::root::Root;
use crate::support::units::KUBELET;
use crate::support::{INSTANCE, OTHER_INSTANCE, volume_id};
use serde_json::{Value, json};

fn etcd_config(number: u32) -> String {
    format!("volumes: {{etcd: {{id: {}, mount: /var/lib/etcd, wait: 0}}}}", volume_id(number))
}

/// The `state` and `reason` of one part of the JSON.
fn summary(part: &Value) -> Value {
    json!([part["state"], part["reason"]])
}

/// Nothing is mounted under `--root`, so this starts from a node on which a volume once really was.
fn node_with_etcd_mounted() -> Root {
    let node = Root::as_released();
    node.install_unit("etcd.service", "/usr/bin/etcd").remove("/run/novanode/held");
    // A mounted volume keeps its declaration, and the kubelet is to need this one.
    let in_force = "/run/novanode/plan.json";
    node.write(in_force, node.read(in_force).replace(r#""etcd.service""#, r#""auto""#));

    node.config(&etcd_config(1)).boot("").exits(0);
    node
}

#[test]
fn a_ready_node_exits_0_and_nothing_is_written() {
    let node = node_with_etcd_mounted();

    node.keeps("/", || node.nova("status").exits(0).says("ready").says("/dev/vdb at /var/lib/etcd"));

    let status = node.nova("status --json").exits(0).json();
    assert_eq!(json!([status["ready"], status["instance"], status["services"]]), json!([true, INSTANCE, []]));
    assert_eq!(
        status["volumes"],
        json!([{
            "name": "etcd", "state": "mounted", "reason": null, "message": "",
            "devices": ["/dev/vdb"], "paths": ["/var/lib/etcd"],
        }])
    );
}

#[test]
fn before_the_first_boot_it_says_to_run_that() {
    let node = Root::instance();
    node.config(&etcd_config(1));

    let status = node.nova("status --json").exits(3).says("run `novanode boot`").json();
    assert_eq!(json!([status["ready"], status["instance"]]), json!([false, null]));
    assert_eq!(summary(&status["config"]), json!(["waiting", "no-config"]));
}

#[test]
fn a_held_kubelet_names_the_volume_that_it_waits_for() {
    let node = Root::instance();
    node.install_kubeadm().config(&etcd_config(1)).boot("").exits(3);

    node.nova("status").exits(3).says("waits for volume etcd").says(&volume_id(1));

    let kubelet = &node.nova("status --json").json()["services"][0];
    assert_eq!(json!([kubelet["unit"], kubelet["state"]]), json!([KUBELET, "held"]));
    assert_eq!(kubelet["waiting_for"], json!(["volume etcd"]));
}

#[test]
fn a_failed_search_for_the_identity_is_quoted() {
    let node = Root::new();
    node.install_kubeadm().nova("boot --timeout 0s").exits(3);

    let status = node.nova("status --json").exits(3).json();
    assert_eq!(summary(&status["identity"]), json!(["waiting", "identity-unknown"]));
    assert_eq!(status["services"][0]["waiting_for"], json!(["identity"]));
}

#[test]
fn a_clone_needs_a_person_and_is_told_why() {
    let node = Root::instance();
    node.install_kubeadm().join().boot("").exits(0);
    node.start_kubelet();
    node.clone_as(OTHER_INSTANCE).boot("").exits(4);

    node.nova("status").exits(4).says("kubelet-refused").says(&format!("belongs to instance {INSTANCE}"));
}

#[test]
fn an_edit_shows_until_it_is_applied_and_a_broken_one_exits_2() {
    let node = node_with_etcd_mounted();

    let edited = node.config(&etcd_config(2)).nova("status --json").exits(0).json();
    assert_eq!(summary(&edited["config"]), json!(["edited", null]));

    let broken = node.config("volumse: {}").nova("status --json").exits(2).says("volumse").json();
    assert_eq!(summary(&broken["config"]), json!(["broken", "config-broken"]));
    assert_eq!(summary(&broken["volumes"][0]), json!(["mounted", null]));
}

#[test]
fn a_volume_that_cannot_be_used_shuts_its_gates_and_is_an_error_in_doctor() {
    let root = "1 0 8:1 / / rw - ext4 /dev/root rw";
    let gone_read_only = format!("{root}\n2 1 254:0 / /var/lib/etcd rw - ext4 /dev/vdb ro\n");
    let covered =
        format!("{root}\n2 1 254:0 / /var/lib/etcd rw - ext4 /dev/vdb rw\n3 1 0:9 / /var/lib rw - tmpfs x rw\n");

    for (table, reason) in [(gone_read_only, "filesystem-read-only"), (covered, "mount-covered")] {
        let node = node_with_etcd_mounted();
        node.write("/proc/self/mountinfo", table);

        assert_eq!(summary(&node.nova("status --json").exits(4).json()["volumes"][0]), json!(["broken", reason]));
        node.nova("doctor --no-cluster").exits(1).says("error volume-broken");
        for unit in ["etcd.service", KUBELET] {
            node.gate(unit).exits(3).says("stop its services");
        }
    }
}

#[test]
fn a_volume_can_still_be_named_while_its_config_file_is_gone() {
    let node = node_with_etcd_mounted();
    node.remove("/etc/novanode/config.yaml");

    node.nova("volume path etcd").exits(0).says("/dev/vdb").says("config.yaml is missing");
}

#[test]
fn a_detach_under_the_mount_is_broken() {
    let node = node_with_etcd_mounted();
    node.remove("/sys/class/block/vdb").remove("/sys/devices/pci0000:00/virtio-vdb");

    assert_eq!(summary(&node.nova("status --json").exits(4).json()["volumes"][0]), json!(["broken", "disk-gone"]));
    node.gate("etcd.service").exits(3).says("was detached");
}

#[test]
fn an_unmount_by_hand_is_shown_with_the_way_back() {
    let node = node_with_etcd_mounted();
    node.write("/proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/root rw\n");

    node.nova("status").exits(4).says("unmounted-by-hand").says("`novanode volume mount etcd` brings it back");
}
