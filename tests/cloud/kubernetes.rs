//! The cluster that the control-plane example makes.

use crate::harness::Server;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/super-admin.conf --request-timeout 30s";

/// Held by a test that has a control plane. One takes about two cores under emulation, and kubeadm gives up on a slow one.
/// Even its server's rebuild would starve another, since both have the first call on the cores.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The server's Node, once the API server answers and has it.
pub fn node(server: &Server) -> Value {
    serde_json::from_str(&server.until(&format!("{KUBECTL} get node {} --output json", server.name))).unwrap()
}

/// Stops the kubelet and its pods, until the next boot.
pub fn stop(server: &Server) {
    server.sh("systemctl stop kubelet; systemctl stop kubepods.slice; sync");
    server.until("! pgrep --exact 'etcd|kube-apiserver'");
}

/// Changes if any file of etcd's does.
pub fn etcd_checksum(server: &Server) -> String {
    server.sh("cd /var/lib/etcd; test -s member/snap/db; find . -type f | sort | xargs cksum")
}
