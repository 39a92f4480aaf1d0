//! `doctor` under `--root`, against a real kube-apiserver and a real Keystone. Nova and Cinder are mocks.
//!
//! A test starts from a node that doctor has just called healthy, breaks one thing, and names every finding.

#[path = "../support/mod.rs"]
mod support;

mod keystone;
mod kubernetes;
mod nova_cinder;
mod scene;
mod world;

mod attachments;
mod catalog;
mod cloud_conf;
mod cloud_view;
mod cluster_view;
mod disks;
mod holders;
mod node_object;
mod node_view;
mod output;
mod pasted_fixes;
mod tags;
