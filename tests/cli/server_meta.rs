//! `identity.meta`: the keys of the server's metadata that the config names.

use crate::support::node::service;
use crate::support::root::Root;
use crate::support::{INSTANCE, document};
use serde_json::{Value, json};

fn with_meta(meta: Value) -> Value {
    let mut document = document(INSTANCE, &[]);
    document["meta"] = meta;
    document
}

#[track_caller]
fn assert_nowhere(node: &Root, text: &str) {
    for (path, file) in ["/run", "/var", "/etc"].into_iter().flat_map(|dir| node.files(dir)) {
        assert!(!file.text.contains(text), "{} has {text}", path.display());
    }
}

#[test]
fn only_the_named_keys_are_shown_or_kept() {
    let node = Root::new();
    node.drive_says(&with_meta(
        json!({"pool": "gpu", "Pool": "hunter2", "db.password": "hunter2", "k8s:role": "ingress"}),
    ));
    node.config("identity: {meta: [pool, 'k8s:role', unset]}");

    node.boot("-v").exits(0).never_says("hunter2");
    let variables = ["POOL", "K8S_ROLE", "UNSET"].map(|name| node.variable(&format!("NOVANODE_META_{name}")));
    assert_eq!(variables, ["gpu", "ingress", ""]);
    assert_nowhere(&node, "hunter2");

    let drive = format!("--config-drive {}", node.drive());
    assert_eq!(
        node.nova(&format!("identity --json {drive}")).json()["meta"],
        json!({"pool": "gpu", "k8s:role": "ingress"})
    );
    node.nova(&format!("identity {drive}")).exits(0).says("meta pool").says("gpu").never_says("hunter2");
    node.nova(&format!("doctor --json -v {drive}")).never_says("hunter2");
}

#[test]
fn a_value_is_inert_text() {
    let node = Root::new();
    let value = "$(touch ran) `touch ran` \" ' \\ ; $HOME\nNOVANODE_REGION=forged\u{1b}[2J";
    node.drive_says(&with_meta(json!({"pool": value, "number": 7, "long": "x".repeat(2000)})));
    node.config("identity: {meta: [pool, number, long]}").boot("").exits(0);

    assert_eq!(node.variable("NOVANODE_META_POOL"), value.replace(['\n', '\u{1b}'], " "));
    for name in ["NOVANODE_REGION", "NOVANODE_META_NUMBER", "NOVANODE_META_LONG"] {
        assert_eq!(node.variable(name), "");
    }
    assert!(!node.has("/ran"));
    node.nova(&format!("identity --config-drive {}", node.drive())).exits(0).never_says("\u{1b}");
}

#[test]
fn a_boot_without_the_cloud_has_the_saved_values_of_the_keys_that_are_still_named() {
    let node = Root::new();
    let cloud = service(with_meta(json!({"pool": "gpu", "rack": "rack-7"})));
    node.nova_firmware(INSTANCE).config("identity: {meta: [pool, rack]}");
    node.nova(&format!("boot --metadata-url {}", cloud.url())).exits(0);

    node.reboot().config("identity: {meta: [pool]}").nova("boot").exits(0).says("from the saved identity");
    assert_eq!(node.variable("NOVANODE_META_POOL"), "gpu");
    assert_nowhere(&node, "rack-7");
}

#[test]
fn keys_that_would_share_a_variable_are_a_mistake() {
    Root::new().config("identity: {meta: [a-b, A.B]}").nova("config check").exits(2).says("both be NOVANODE_META_A_B");
    Root::new().config("identity: {meta: ['a=b']}").nova("config check").exits(2).says("config.yaml:1: \"a=b\"");
}
