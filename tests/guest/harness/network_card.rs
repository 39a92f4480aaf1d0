//! A second network card, on a link of its own.

use super::Guest;
use serde_json::{Value, json};

pub const SECOND_MAC: &str = "fa:16:3e:7b:11:02";
const TAP: &str = "tap1";

fn backend() -> Value {
    json!({"type": "tap", "id": "second", "ifname": TAP, "script": "no", "downscript": "no"})
}

fn device() -> Value {
    json!({"driver": "virtio-net-pci", "netdev": "second", "mac": SECOND_MAC, "romfile": "", "addr": "0x1e"})
}

/// QEMU's arguments for a guest that has the card at power-on.
pub fn arguments() -> [String; 4] {
    let backend = format!("tap,id=second,ifname={TAP},script=no,downscript=no");

    ["-netdev".into(), backend, "-device".into(), device().to_string()]
}

impl Guest {
    /// Plugs it into the running guest, which keeps it across reboots.
    pub fn attach_second_card(&mut self) {
        self.network.ip(&format!("tuntap add {TAP} mode tap"));
        self.network.ip(&format!("link set {TAP} up"));

        self.running().qmp.call("netdev_add", backend());
        self.running().qmp.call("device_add", device());
        self.has_second_card = true;
    }
}
