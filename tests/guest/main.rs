//! The deb on a real kernel, udev, systemd, cloud-init and kubelet, under QEMU.
//!
//! Each test is one server's life. Its scenarios share boots, and run in order.

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod control_plane;
mod corpus;
mod faults;
mod fixtures;
mod fleet;
mod gates;
mod health;
mod how_to;
mod interruptions;
mod kubeadm;
mod layers;
mod links;
mod mounts;
mod node_ip;
mod packages;
mod reboots;
mod retries;
mod services;
mod soak;
mod systems;
mod tags;
mod upgrade;
