//! Servers that start from another server's disk.

use crate::support::node::provider_id;
use crate::support::root::Root;
use crate::support::units::{KUBELET, RANCHER_UNITS};
use crate::support::{INSTANCE, OTHER_INSTANCE, document};
use std::fs;

const SAVED: &str = "/var/lib/novanode/identity.json";

/// It got its credentials after its kubelet's first start, as in a real join.
fn joined_node() -> Root {
    let node = Root::instance();
    node.install_kubeadm().boot("").exits(0);
    node.start_kubelet();
    node.join();
    node
}

impl Root {
    #[track_caller]
    fn is_held_as_a_clone(&self, unit: &str, way_to_rejoin: &str) {
        for finished in [self.boot(""), self.gate(unit)] {
            finished.exits(4).says(INSTANCE).says(OTHER_INSTANCE).says(way_to_rejoin).says("--accept-new-identity");
        }
    }

    #[track_caller]
    fn starts_kubelet_as(&self, uuid: &str) {
        let arguments = self.start_kubelet();
        assert!(arguments.contains(&format!("--provider-id={}", provider_id(uuid))), "{arguments:?}");
    }
}

#[test]
fn a_golden_image_takes_its_new_identity() {
    let node = Root::instance();
    node.install_kubeadm().boot("").exits(0);
    node.start_kubelet();
    node.clone_as(OTHER_INSTANCE).boot("").exits(0).never_says(INSTANCE);
    node.join().starts_kubelet_as(OTHER_INSTANCE);
    assert!(node.files("/").values().all(|file| !file.text.contains(INSTANCE)));
}

#[test]
fn a_clone_of_a_joined_node_is_held_on_every_boot_until_it_is_accepted() {
    let node = joined_node();
    for _ in 0..2 {
        node.keeps(SAVED, || node.clone_as(OTHER_INSTANCE).is_held_as_a_clone(KUBELET, "kubeadm reset"));
    }
    node.boot("--accept-new-identity --dry-run").exits(0);
    node.gate(KUBELET).exits(4);
    node.boot("--accept-new-identity").exits(0);
    node.reboot().boot("").exits(0);
    node.starts_kubelet_as(OTHER_INSTANCE);
    assert!(node.read(SAVED).contains(OTHER_INSTANCE));
}

#[test]
fn a_clone_is_free_once_it_has_dropped_the_credentials() {
    let node = joined_node();
    node.clone_as(OTHER_INSTANCE).boot("").exits(4);
    node.kubeadm_reset().boot("").exits(0);
    node.join().starts_kubelet_as(OTHER_INSTANCE);
}

#[test]
fn a_clone_taken_before_the_kubelet_first_started_is_held_too() {
    let node = Root::instance();
    node.install_kubeadm().boot("").exits(0);
    node.join().clone_as(OTHER_INSTANCE).is_held_as_a_clone(KUBELET, "kubeadm reset");
}

#[test]
fn a_clone_that_first_boots_with_the_hand_off_turned_off_is_held_when_it_is_turned_on() {
    let node = joined_node();
    node.clone_as(OTHER_INSTANCE).config("kubelet: {flavor: none}").boot("").exits(0);
    node.config("").is_held_as_a_clone(KUBELET, "kubeadm reset");
}

#[test]
fn credentials_that_arrive_on_a_volume_after_boot_hold_the_kubelet() {
    let (old, new) = (joined_node(), Root::new());
    new.drive_says(&document(OTHER_INSTANCE, &[])).install_kubeadm().boot("").exits(0);
    fs::rename(old.path("/var/lib/kubelet"), new.path("/var/lib/kubelet")).unwrap();
    new.is_held_as_a_clone(KUBELET, "kubeadm reset");
}

#[test]
fn a_clone_of_a_k3s_or_rke2_node_is_held_until_it_is_accepted() {
    for (program, unit, role) in RANCHER_UNITS {
        let node = Root::instance();
        node.install_unit(unit, &format!("/usr/local/bin/{program} {role}")).boot("").exits(0);
        node.gate(unit).exits(0);
        node.write(&format!("/var/lib/rancher/{program}/agent/client-kubelet.crt"), "certificate");
        node.keeps(SAVED, || node.clone_as(OTHER_INSTANCE).is_held_as_a_clone(unit, "/etc/rancher/node/password"));
        node.boot("--accept-new-identity").exits(0);
        node.gate(unit).exits(0);
        assert!(node.last_drop_in(&format!("/etc/rancher/{program}/config.yaml")).contains(OTHER_INSTANCE));
    }
}

#[test]
fn credentials_of_unknown_origin_hold_the_kubelet() {
    let node = joined_node();
    node.write("/var/lib/kubelet/pki/novanode-instance.json", "\0\0\0").boot("").exits(4).says("cannot tell");
    node.gate(KUBELET).exits(4);
    node.boot("--accept-new-identity").exits(0);
    node.starts_kubelet_as(INSTANCE);
}

#[test]
fn a_node_that_joined_before_novanode_came_is_not_held() {
    let node = Root::instance();
    node.install_kubeadm().join().boot("").exits(0);
    node.starts_kubelet_as(INSTANCE);
}

#[test]
fn renaming_the_server_changes_nothing_for_the_kubelet() {
    let (node, mut renamed) = (joined_node(), document(INSTANCE, &[]));
    (renamed["name"], renamed["hostname"]) = ("Other".into(), "other".into());
    let before = node.start_kubelet();
    node.keeps("/etc", || node.reboot().drive_says(&renamed).boot("").exits(0));
    assert_eq!(node.start_kubelet(), before);
}
