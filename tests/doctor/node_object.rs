//! The Node does not lead the cloud controller to this server.

use crate::kubernetes::url_of;
use crate::scene::Scene;
use crate::support::OTHER_INSTANCE;
use crate::support::node::provider_id;
use crate::support::units::EXTERNAL;
use serde_json::{Value, json};

fn with_id(change: impl FnOnce(&str) -> String) -> Scene {
    Scene::with(|objects| {
        let id = &mut objects.node["spec"]["providerID"];
        *id = change(id.as_str().unwrap()).into();
    })
}

#[test]
fn without_a_provider_id_the_name_has_to_be_the_servers() {
    Scene::healthy().name_server("Worker_1").doctor("--cloud").finds_no_fault();
    let scene = with_id(|_| String::new());
    scene.doctor("").reports(&["provider-id-missing"]);
    scene.name_server("Worker_1").doctor("--cloud").reports(&["node-name-mismatch"]);
    let found = scene.doctor("").reports(&["node-name-mismatch"]).says("Worker_1");

    let commands = found.commands("node-name-mismatch", "kubectl");
    let (command, patch) = commands[0].split_once(" -p ").unwrap();
    let arguments: Vec<&str> = command.split(' ').skip(1).chain(["-p", patch.trim_matches('\'')]).collect();
    scene.world.kubernetes.cluster.kubectl(&arguments).exits(0);
    scene.doctor("").finds_no_fault();
}

#[test]
fn the_provider_id_is_another_instances() {
    let scene = Scene::healthy();
    with_id(|_| provider_id(OTHER_INSTANCE)).doctor("").reports(&["provider-id-other-instance"]).says(OTHER_INSTANCE);
    scene.run_kubelet(&[EXTERNAL, "--provider-id", &provider_id(OTHER_INSTANCE)]);
    scene.doctor("--no-cluster").reports(&["provider-id-other-instance"]).blames("node");
}

#[test]
fn the_provider_id_is_k3ss() {
    Scene::healthy().doctor("").finds_no_fault();
    with_id(|_| "k3s://node-1".into()).doctor("").reports(&["provider-id-foreign"]).says("disable-cloud-controller");
}

#[test]
fn the_provider_id_has_the_wrong_region() {
    with_id(|id| id.replace("///", "//RegionOne/")).doctor("--cloud").finds_no_fault();
    with_id(|id| id.replace("///", "//regionone/")).doctor("").reports(&["provider-id-wrong-region"]).says("RegionOne");
}

#[test]
fn the_uninitialized_taint_never_cleared() {
    let scene = Scene::healthy();
    let taint =
        json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"});
    scene.world.kubernetes.patch(&url_of(&scene.objects.node), json!({"spec": {"taints": [taint]}}));
    scene.doctor("").reports(&["node-uninitialized"]).blames("kubernetes").says("novanode cannot mend it");
}

#[test]
fn the_kubelet_joined_without_the_external_cloud_provider() {
    let scene = Scene::healthy();
    let unlabelled = json!({"metadata": {"labels": {"node.kubernetes.io/instance-type": Value::Null}}});
    scene.world.kubernetes.patch(&url_of(&scene.objects.node), unlabelled);
    scene.doctor("").reports(&["node-never-initialized"]);
    scene.run_kubelet(&["--v=2"]).doctor("").reports(&["kubelet-not-external", "node-never-initialized"]);
    scene.root.config("kubelet: {external-cloud-provider: false}");
    scene.doctor("").finds_no_fault();
}

#[test]
fn cinder_csi_takes_the_node_for_another_server() {
    Scene::healthy().doctor("").finds_no_fault();
    let scene = Scene::with(|objects| objects.csi_node["spec"]["drivers"][0]["nodeID"] = OTHER_INSTANCE.into());
    scene.doctor("").reports(&["csi-node-id-mismatch"]);
}
