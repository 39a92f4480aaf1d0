//! Single situations on the simulated node, and the nodes that they start from.

mod clones;
mod edits;
mod health;
mod kills;
mod past;
mod retries;
mod services;

use super::kernel::Health;
use super::units::Service;
use super::{Node, volume_id};
use crate::commands::boot::{Report, Run};
use crate::commands::event::Action;
use crate::commands::gate;
use crate::commands::status::ServiceState;
use crate::commands::volume::locate;
use crate::commands::volume::lookup::Lookup;
use crate::config::{Filesystem, FormatPolicy};
use crate::exit::Exit;
use crate::services::holds::{self, Cause};
use crate::state::lock::{Lock, LockName};
use crate::storage::observe::Observation;
use crate::storage::plan::{DiskUser, Past, Request, Tenure};
use crate::storage::status::{Caller, Limits};
use crate::sys::machine::Unmount;
use crate::sys::systemd::Phase;
use crate::sys::write::RunMode;
use std::fs;
use std::os::unix::fs::symlink;

const ETCD: &str = "etcd.service";
const BACKUP: &str = "backup.service";
const PATH: &str = "/var/lib/etcd";
const SETTINGS: &str = "mount: /var/lib/etcd, format: if-blank";
const OTHER_UUID: &str = "0a1b2c3d-0000-4000-8000-000000000001";

/// etcd needs volume 1, which is not attached, and a backup requires etcd. Neither restarts by itself.
fn waiting_node() -> Node {
    let node = Node::new();
    node.declare(&[("etcd", 1, SETTINGS)]);
    node.add_service(ETCD, Service { uses: vec![(PATH, 1)], ..Service::default() });
    node.add_service(BACKUP, Service { requires: Some(ETCD), ..Service::default() });

    node.reboot();
    node
}

fn running_node() -> Node {
    let node = waiting_node();
    node.attach(1);
    node.write("/var/lib/etcd/db", "precious");

    assert_all_is_up(&node);
    node
}

#[track_caller]
fn assert_all_is_up(node: &Node) {
    assert!(node.is_running(ETCD) && node.is_running(BACKUP) && node.status().ready, "{:#?}", node.status());
}

fn warnings(report: &Report) -> String {
    report.steps.iter().flat_map(|step| step.warnings.clone()).collect::<Vec<_>>().join("\n")
}

fn mount_another_disk(node: &Node, target: &str) {
    let files = node.path("/cloud/ephemeral");
    fs::create_dir_all(&files).unwrap();

    node.world().add_mount(target.as_ref(), 99, None, "/".into(), files);
}
