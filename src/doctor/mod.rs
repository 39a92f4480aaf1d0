//! `novanode doctor`: compares what the node, Kubernetes and OpenStack each say. Nothing here changes anything.
//!
//! A *view* is what one of those three says. A run has four steps:
//!
//! 1. `node`, `cluster` and `cloud` each observe one view.
//! 2. `volume_views` brings together what the views say of each volume.
//! 3. `checks` compares them, and returns *findings*.
//! 4. `report` puts the views and the findings into their public form.
//!
//! A view that cannot be had is itself a finding. A part of one that cannot be had is a *gap*, which the report lists
//! so that silence is never taken for health.

mod api;
mod checks;
mod cloud;
mod cluster;
mod finding;
mod forgiving;
mod kind;
mod node;
mod report;
mod subject;
mod volume_views;

pub use finding::{Finding, Kind, Severity};
pub use report::Report;

use crate::config::Config;
use crate::duration::Wait;
use crate::identity::Search;
use crate::storage::block::VolumeId;
use crate::sys::Host;
use anyhow::{Result, bail};
use cloud::Cloud;
use cluster::watch::{self, Watched};
use cluster::{Cluster, Connection};
use node::kubelet::Kubelet;
use node::{Setup, Storage};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// What the command line asks doctor to look at.
pub struct Request {
    /// The config to judge the node by.
    pub config: Config,
    /// Why the real config does not load, if `config` is only a stand-in.
    pub config_error: Option<String>,
    /// Where to ask which instance this is.
    pub search: Search,
    /// The one volume, pod or claim to report on, as it was typed.
    pub subject: Option<String>,
    /// Whether to ask Kubernetes.
    pub with_cluster: bool,
    /// A kubeconfig to use in place of the kubelet's.
    pub kubeconfig: Option<PathBuf>,
    /// How long to follow the Node's status first.
    pub watch: Option<Wait>,
    /// Whether to ask OpenStack.
    pub with_cloud: bool,
    /// A cloud from clouds.yaml to use in place of the credentials in cloud.conf.
    pub os_cloud: Option<String>,
}

/// What was seen, or the finding that says why it was not.
type View<T> = Result<T, Box<Finding>>;

/// Everything that one run has observed.
struct Views {
    /// The part of the node's view that needs no answer from a disk, and so is always there.
    setup: Setup,
    /// The rest of the node's view.
    storage: View<Storage>,
    cluster: View<Cluster>,
    /// None without `--watch`.
    watched: Option<Result<Watched>>,
    cloud: View<Cloud>,
}

/// Observes the views, compares them and returns the report.
///
/// The second value is an error if no view knows what was named. The report is still worth printing then,
/// since it may well say why.
pub fn examine(host: &Host, request: &Request) -> (Report, Result<()>) {
    // The watch comes first, so that all the views are of one moment: its end.
    let watched = request.watch.map(|duration| watch_node(host, request, duration));

    let (setup, storage) = node::observe(host, request);
    let cluster = connect(host, request, &setup.kubelet).and_then(Connection::observe);
    let known_ids = volume_views::known_ids(&storage, &cluster, request.subject.as_deref());
    let cloud = observe_cloud(host, request, &setup, &known_ids);
    let views = Views { setup, storage, cluster, watched, cloud };

    let mut volumes = volume_views::join(&views, known_ids);
    let mut findings = checks::all(request, &views, &volumes);

    let outcome = match &request.subject {
        Some(subject) => subject::narrow_to(subject, &request.config, &views.cluster, &mut volumes, &mut findings),
        None => Ok(()),
    };
    (Report::new(&views, &volumes, request.subject.as_deref(), findings), outcome)
}

/// Prepares a connection to the API server, unless the request rules that out.
fn connect(host: &Host, request: &Request, kubelet: &Kubelet) -> View<Connection> {
    if !request.with_cluster {
        return Err(cluster::skipped("--no-cluster was given", "leave that out"));
    }
    Connection::open(host, kubelet, request.kubeconfig.as_deref())
}

/// Follows the Node's status for `duration`.
fn watch_node(host: &Host, request: &Request, duration: Wait) -> Result<Watched> {
    // The kubelet is observed again after the watch, and its gaps are reported then.
    let kubelet = Kubelet::observe(host, &mut Vec::new());

    match connect(host, request, &kubelet) {
        Ok(connection) => watch::follow(host, &connection, duration),
        Err(why) => bail!(why.message),
    }
}

/// Asks OpenStack, if the request allows it.
fn observe_cloud(host: &Host, request: &Request, setup: &Setup, known_ids: &BTreeSet<VolumeId>) -> View<Cloud> {
    if !request.with_cloud {
        return Err(cloud::skipped("--cloud was not given", setup, known_ids));
    }
    cloud::observe(host, request.os_cloud.as_deref(), setup, known_ids)
}
