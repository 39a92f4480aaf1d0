//! Lays the node's, the cluster's and the cloud's accounts side by side. Nothing here changes anything.
//!
//! `node`, `cluster` and `cloud` observe, `checks` decides, and `report` puts both into their public form.

mod accounts;
mod api;
mod checks;
mod cloud;
mod cluster;
mod finding;
mod node;
mod report;

pub use finding::{Finding, Severity};
pub use report::Report;

use crate::config::Config;
use crate::duration::Wait;
use crate::identity::Search;
use crate::sys::Host;
use anyhow::Result;
use cloud::Cloud;
use cluster::watch::{self, Watched};
use cluster::{Cluster, Connection};
use node::kubelet::Kubelet;
use node::{Setup, Storage};
use std::path::PathBuf;

pub struct Request {
    pub config: Config,
    /// Why `config` is only a stand-in.
    pub config_error: Option<String>,
    pub search: Search,
    /// The one volume to report on.
    pub subject: Option<String>,
    pub with_cluster: bool,
    pub kubeconfig: Option<PathBuf>,
    pub watch: Option<Wait>,
    pub with_cloud: bool,
    pub os_cloud: Option<String>,
}

/// What was seen, or why it was not.
type View<T> = Result<T, Box<Finding>>;

struct Views {
    setup: Setup,
    storage: View<Storage>,
    cluster: View<Cluster>,
    watched: Option<Result<Watched>>,
    cloud: View<Cloud>,
}

/// With an error if no view knows the volume that was named. The report may well say why.
pub fn examine(host: &Host, request: &Request) -> (Report, Result<()>) {
    let connect = |kubelet: &Kubelet| match request.with_cluster {
        true => Connection::open(host, kubelet, request.kubeconfig.as_deref()),
        false => Err(cluster::skipped("--no-cluster was given", "leave that out")),
    };
    // First, so that all the views are of one moment: its end.
    let watched = request.watch.map(|duration| match connect(&Kubelet::observe(host, &mut Vec::new())) {
        Ok(connection) => watch::follow(host, &connection, duration),
        Err(why) => Err(anyhow::anyhow!(why.message)),
    });
    let (setup, storage) = node::observe(host, request);
    let cluster = connect(&setup.kubelet).and_then(Connection::observe);
    let known = accounts::known_ids(&storage, &cluster, request.subject.as_deref());
    let cloud = match request.with_cloud {
        true => cloud::observe(host, request.os_cloud.as_deref(), &setup, &known),
        false => Err(cloud::skipped("--cloud was not given", &setup, &known)),
    };
    let views = Views { setup, storage, cluster, watched, cloud };
    let mut volumes = accounts::join(&views, known);
    let mut findings = checks::all(request, &views, &volumes);
    let mut outcome = Ok(());
    if let Some(subject) = &request.subject {
        // A declared volume has no ID while its tag leads nowhere, and its findings then name none.
        let is_declared = request.config.volumes.contains_key(subject);
        (volumes, outcome) = match accounts::select(volumes, subject) {
            Ok(selected) => (vec![selected], Ok(())),
            Err(_) if is_declared => (Vec::new(), Ok(())),
            Err(unknown) => (Vec::new(), Err(unknown)),
        };
        findings
            .retain(|finding| finding.volume.as_ref().is_none_or(|id| volumes.iter().any(|own| own.id.matches(id))));
    }
    (Report::new(&views, &volumes, findings), outcome)
}

/// Starts `work`. What it returns waits for the result, until `limit` from now.
fn in_background<T: Send + 'static>(
    limit: Wait,
    work: impl FnOnce() -> T + Send + 'static,
) -> impl FnOnce() -> Option<T> {
    let ((sender, receiver), deadline) = (std::sync::mpsc::channel(), limit.start());
    std::thread::spawn(move || drop(sender.send(work())));
    move || receiver.recv_timeout(deadline.remaining()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_never_ends_is_given_up() {
        let (_never, blocked) = std::sync::mpsc::channel::<()>();
        assert_eq!(in_background(Wait::NONE, move || blocked.recv())(), None);
        assert_eq!(in_background(Wait::FOREVER, || 7)(), Some(7));
    }
}
