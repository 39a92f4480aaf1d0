//! The files in docs/examples/. Each must give its server the control-plane example's config, or its like.

use crate::example::{CONFIG, CONTROL_PLANE, SHA256, URL, checked, config_in, documents, entry, fetched, filled, path};
use crate::support::network::Network;
use crate::support::process::{finish, run, tool};
use crate::support::root::Root;
use crate::support::{INSTANCE, volume_id};
use serde_json::{Value, json};
use std::fs;

fn parameters() -> Value {
    json!({"image": "debian", "flavor": "large", "network": "nodes", "key_pair": "admin", "package_url": URL, "package_sha256": SHA256})
}

#[track_caller]
fn assert_is_the_control_plane(user_data: &Value, attached: &Value) {
    assert_eq!(*user_data, filled(CONTROL_PLANE));
    assert_eq!(config_in(user_data.as_str().unwrap())["volumes"]["etcd"]["id"], *attached);
}

#[test]
fn terraform_names_the_volume_that_it_attaches() {
    let (network, root) = (Network::enter(), Root::new());
    for file in [CONTROL_PLANE, "docs/examples/control-plane.tf"] {
        root.write(file, fs::read(path(file)).unwrap());
    }
    root.write("docs/examples/plan.tftest.hcl", include_str!("tools/plan.tftest.hcl"));
    root.write("docs/examples/terraform.tfvars.json", parameters().to_string());
    let tofu = || {
        let mut tofu = tool(fetched(&network, "opentofu/tofu").to_str().unwrap());
        tofu.current_dir(root.path("docs/examples")).env("HOME", root.path(""));
        tofu
    };
    run(tofu().args(["init", "-plugin-dir"]).arg(fetched(&network, "opentofu/providers")));
    let messages = run(tofu().args(["test", "-json", "-verbose"]));
    let messages: Value = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    let changes = &entry(&messages, "type", "test_plan")["test_plan"]["resource_changes"];
    let planned = |kind: &str| &entry(changes, "type", kind)["change"]["after"];
    let attachment = planned("openstack_compute_volume_attach_v2");
    assert_eq!(attachment["instance_id"], INSTANCE);
    assert_is_the_control_plane(&planned("openstack_compute_instance_v2")["user_data"], &attachment["volume_id"]);
}

#[test]
fn heat_names_the_volume_that_it_attaches() {
    let network = Network::enter();
    let mut python = tool(fetched(&network, "venv/bin/python").to_str().unwrap());
    python.arg("-B").args(["tests/examples/tools/resolve_heat.py", "docs/examples/heat.yaml"].map(path));
    let ids = json!({"etcd": volume_id(1), "control_plane": INSTANCE});
    let resources = finish(python.args([parameters().to_string(), ids.to_string()])).exits(0).json();
    assert_eq!(resources["attachment"]["instance_uuid"], INSTANCE);
    assert_eq!(resources["control_plane"]["user_data_format"], "RAW");
    assert_is_the_control_plane(&resources["control_plane"]["user_data"], &resources["attachment"]["volume_id"]);
}

#[test]
fn cluster_api_names_the_tag_of_its_block_device() {
    let objects = Value::from(documents(&filled("docs/examples/cluster-api.yaml")));
    let machine = entry(&objects, "kind", "OpenStackMachineTemplate");
    let control_plane = &entry(&objects, "kind", "KubeadmControlPlane")["spec"];
    assert_eq!(control_plane["machineTemplate"]["spec"]["infrastructureRef"]["name"], machine["metadata"]["name"]);
    let device = &machine["spec"]["template"]["spec"]["additionalBlockDevices"][0];
    assert_eq!(device["storage"]["type"], "Volume");

    let bootstrap = &control_plane["kubeadmConfigSpec"];
    let by_tag = filled(CONTROL_PLANE).replace(&format!("id: {}", volume_id(1)), &format!("tag: {}", device["name"]));
    assert_eq!(checked(&entry(&bootstrap["files"], "path", CONFIG)["content"]), config_in(&by_tag));
    let runcmd = documents(&by_tag)[0]["runcmd"].as_array().unwrap().clone();
    assert_eq!(bootstrap["preKubeadmCommands"].as_array().unwrap(), runcmd.split_last().unwrap().1);
}

#[test]
fn cluster_api_on_a_local_disk_differs_only_in_what_that_needs() {
    let mut expected = documents(&filled("docs/examples/cluster-api.yaml").replace("type: Volume", "type: Local"));
    let mut found = documents(&filled("docs/examples/cluster-api-local-disk.yaml"));
    expected[1]["spec"]["kubeadmConfigSpec"]["mounts"] = json!([["ephemeral0"]]);

    let [mut on_a_volume, on_a_local_disk] = [&mut expected, &mut found]
        .map(|objects| checked(&objects[1]["spec"]["kubeadmConfigSpec"]["files"][0]["content"].take()));
    on_a_volume["volumes"]["etcd"]["format"] = "if-empty".into();
    assert_eq!((found, on_a_local_disk), (expected, on_a_volume));
}

#[test]
fn butane_has_the_same_config() {
    let butane = documents(&filled("docs/examples/butane.yaml")).remove(0);
    let files = &butane["storage"]["files"];
    assert_eq!(checked(&entry(files, "path", CONFIG)["contents"]["inline"]), config_in(&filled(CONTROL_PLANE)));
    assert_eq!(entry(files, "path", "/opt/bin/novanode")["mode"], 0o755);
    let units = butane["systemd"]["units"].as_array().unwrap();
    assert!(units.iter().all(|unit| unit["enabled"] == true));
}
