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

/// A meta_data.json as Nova writes it, with these volumes and their tags.
pub fn document(uuid: &str, tagged: &[(&str, &str)]) -> Value {
    let disk = |(serial, tag): &(&str, &str)| json!({"type": "disk", "bus": "pci", "address": "0000:00:07.0", "serial": serial, "tags": [tag]});
    json!({
        "uuid": uuid,
        "name": "Node 1",
        "hostname": "node-1",
        "availability_zone": "zone-a",
        "project_id": "0f5c2d7e1a9b4c38a6e0d4b7f2c9e1a3",
        "launch_index": 0,
        "admin_pass": "must-not-leak",
        "devices": tagged.iter().map(disk).collect::<Vec<_>>(),
    })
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
