//! What the test programs share.
#![allow(dead_code, reason = "each test program uses its own part")]

pub mod cluster;
pub mod disks;
pub mod drives;
pub mod http;
pub mod network;
pub mod node;
pub mod process;
pub mod root;
pub mod units;

use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub const INSTANCE: &str = "8a6f1c3e-52b7-4d09-b1e4-7c9d0f2a6b35";
pub const OTHER_INSTANCE: &str = "d41b7e90-0c3a-4f5e-8a27-61f3b9c4e8d2";

/// The program under test: the one that cargo built, unless `make cross-test` names another.
pub fn program() -> String {
    std::env::var("NOVANODE_PROGRAM").unwrap_or_else(|_| env!("CARGO_BIN_EXE_novanode").into())
}

/// A volume ID. Those of two numbers differ within their first 20 characters.
pub fn volume_id(number: u32) -> String {
    format!("c1de{number:04x}-4b6d-4f38-a5c0-91d2e3f4{number:04x}")
}

/// A meta_data.json as Nova 31's service gives it, for a server with a tagged network card.
///
/// `tagged` has the tagged volumes and their tags. Nova never lists a volume that has no tag.
pub fn document(uuid: &str, tagged: &[(&str, &str)]) -> Value {
    let mut devices = Vec::new();
    for (index, (volume, tag)) in tagged.iter().enumerate() {
        devices.push(virtio_device(Some(volume), tag, 5 + index));
    }
    devices.push(json!({
        "vf_trusted": false, "type": "nic", "mac": "fa:16:3e:5d:40:a7",
        "bus": "pci", "address": "0000:00:02.0", "tags": ["uplink"],
    }));

    json!({
        "uuid": uuid,
        "meta": {"role": "node"},
        "hostname": "node-1",
        "name": "Node 1",
        "launch_index": 0,
        "availability_zone": "zone-a",
        // 512 bytes in base64.
        "random_seed": format!("{}c2U=", "c2Vl".repeat(170)),
        "project_id": "0f5c2d7e1a9b4c38a6e0d4b7f2c9e1a3",
        "devices": devices,
        "dedicated_cpus": [],
    })
}

/// The entry in `devices` for a tagged disk on virtio-blk. A local disk has no volume ID, and so a null serial.
pub fn virtio_device(volume: Option<&str>, tag: &str, slot: usize) -> Value {
    json!({"type": "disk", "serial": volume, "bus": "pci", "address": format!("0000:00:{slot:02x}.0"), "tags": [tag]})
}

/// The same on virtio-scsi, where Nova gives no address.
pub fn scsi_device(volume: Option<&str>, tag: &str) -> Value {
    json!({"type": "disk", "serial": volume, "bus": "scsi", "address": "none", "tags": [tag]})
}

/// The document as a config drive has it. Only there does Nova put the admin password.
pub fn as_on_a_drive(document: &Value) -> Value {
    let mut document = document.clone();
    if let Some(fields) = document.as_object_mut() {
        fields.insert("admin_pass".into(), "must-not-leak".into());
    }
    document
}

/// The limit is for a test that has hung. It measures nothing.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let patience = std::env::var("NOVANODE_PATIENCE").map_or(600, |seconds| seconds.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(patience);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}
