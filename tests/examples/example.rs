//! Fills in an example, parses it, and asks novanode about the config in it.

use crate::support::network::Network;
use crate::support::process::{run, tool};
use crate::support::root::Root;
use crate::support::volume_id;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const CONTROL_PLANE: &str = "cloud-init/kubeadm-control-plane.yaml";
pub const CONFIG: &str = "/etc/novanode/config.yaml";
pub const URL: &str = "https://files.example.com/novanode.deb?a=1&b=2";
pub const SHA256: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

pub fn path(example: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(example)
}

/// A file that run.sh fetched. Those programs are made to talk to a cloud, so they get no network.
pub fn fetched(_cut_off: &Network, file: &str) -> PathBuf {
    Path::new(&std::env::var("NOVANODE_EXAMPLE_TOOLS").expect("`make examples-test` sets this")).join(file)
}

/// By envsubst, as the docs say, which would also eat any other `$name`. So it must agree with a plain replacement.
pub fn filled(example: &str) -> String {
    let (volume, ca_hash) = (volume_id(1), format!("sha256:{SHA256}"));
    let values = [
        ("VOLUME_ID", volume.as_str()),
        ("NODE_SUBNET", "198.51.100.0/24"),
        ("PACKAGE_URL", URL),
        ("PACKAGE_SHA256", SHA256),
        ("API_SERVER", "192.0.2.1:6443"),
        ("JOIN_TOKEN", "abcdef.0123456789abcdef"),
        ("CA_HASH", &ca_hash),
        ("BINARY_URL", URL),
        ("BINARY_SHA256", SHA256),
        ("CLUSTER_NAME", "production"),
        ("CONTROL_PLANE_MACHINE_COUNT", "3"),
        ("KUBERNETES_VERSION", "v1.34.3"),
        ("OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR", "large"),
        ("OPENSTACK_IMAGE_NAME", "debian"),
        ("OPENSTACK_SSH_KEY_NAME", "admin"),
    ];
    let text = std::fs::read_to_string(path(example)).unwrap();
    let replaced = values.iter().fold(text, |text, (name, value)| text.replace(&format!("${{{name}}}"), value));
    assert_eq!(run(tool("envsubst").envs(values).stdin(std::fs::File::open(path(example)).unwrap())), replaced);
    replaced
}

/// By PyYAML, which is cloud-init's parser.
pub fn documents(yaml: &str) -> Vec<Value> {
    let program = "import json, sys, yaml; json.dump(list(yaml.safe_load_all(sys.argv[1])), sys.stdout)";
    serde_json::from_str(&run(tool("/usr/bin/python3").args(["-c", program, yaml]))).unwrap()
}

/// The entry of a list that has this value under this key.
#[track_caller]
pub fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|entry| entry[key] == value).expect(value)
}

/// What `config check` prints of a config, which it must accept without a warning.
#[track_caller]
pub fn checked(config: &Value) -> Value {
    let finished = Root::new().config(config.as_str().unwrap()).run(&["config", "check"]).exits(0);
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
    documents(&finished.stdout).remove(0)
}

#[track_caller]
pub fn config_in(user_data: &str) -> Value {
    checked(&entry(&documents(user_data)[0]["write_files"], "path", CONFIG)["content"])
}
