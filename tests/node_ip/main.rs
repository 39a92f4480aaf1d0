//! `kubelet.node-ip` under `--root`, each test in a network namespace of its own. tests/guest has the real kubelet.

#[path = "../support/mod.rs"]
mod support;

mod choice;
mod installers;
mod node;
