//! Kubernetes' view, from requests that a node's own rights allow.

mod kubeconfig;
mod objects;
pub mod volumes;
pub mod watch;

use super::View;
use super::api::{Api, Failure, escaped, without_user};
use super::finding::{Finding, Kind};
use super::forgiving::{self, non_empty};
use super::node::kubelet::Kubelet;
use crate::storage::select::csi::DRIVER;
use crate::sys::Host;
use crate::text::quoted;
use anyhow::{Context, Result};
use kubeconfig::Kubeconfig;
use objects::{CsiNode, Node};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use volumes::{ClusterVolume, Users};

/// The taint that a Node has until the cloud controller has initialized it.
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// What Kubernetes says of this node.
pub struct Cluster {
    /// The kubeconfig that was used.
    pub kubeconfig: PathBuf,
    /// The API server's URL, without any password.
    pub server: String,
    /// The Node's name.
    pub node: String,
    pub provider_id: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Whether the Node still waits for the cloud controller.
    pub is_uninitialized: bool,
    /// What Cinder CSI calls this node. None if the driver has not registered here.
    pub csi_node_id: Option<String>,
    pub volumes: Vec<ClusterVolume>,
    pub users: Users,
    /// What could not be looked at.
    pub gaps: Vec<String>,
}

/// A client for the API server, and the name of the Node to ask about.
pub struct Connection {
    api: Api,
    server: String,
    node: String,
    kubeconfig: PathBuf,
}

impl Connection {
    /// Prepares a connection from the kubeconfig that was typed, or else from the kubelet's. It sends nothing yet.
    pub fn open(host: &Host, kubelet: &Kubelet, typed: Option<&Path>) -> View<Self> {
        let (path, kubeconfig) = match (typed, kubelet.kubeconfig.as_deref()) {
            (Some(path), _) => (path, Kubeconfig::read_typed(path)),
            (None, None) => {
                let why = "the kubelet has no kubeconfig, as on a node that has not joined";
                return Err(skipped(why, "name one with --kubeconfig"));
            }
            (None, Some(path)) if is_denied(&host.path(path)) => {
                return Err(skipped("only root may read the kubelet's kubeconfig", "use sudo, or name a --kubeconfig"));
            }
            (None, Some(path)) => (path, Kubeconfig::read(host, path)),
        };

        let connection = kubeconfig.and_then(|kubeconfig| Self::new(host, kubelet, kubeconfig, path));
        connection.with_context(|| path.display().to_string()).map_err(unavailable)
    }

    fn new(host: &Host, kubelet: &Kubelet, kubeconfig: Kubeconfig, path: &Path) -> Result<Self> {
        let node = node_name(host, kubelet, &kubeconfig).context("nothing says what this Node is called")?;
        log::debug!("asking about Node {} with {}", quoted(&node), path.display());

        let api = kubeconfig.client(host)?;
        Ok(Self { api, server: kubeconfig.server, node, kubeconfig: path.into() })
    }

    /// Asks about the Node and its volumes.
    pub fn observe(mut self) -> View<Cluster> {
        self.api.restart_clock();

        let node = self.get_node()?;
        let csi_node_id = self.get_csi_node_id().map_err(unavailable)?;
        let mut gaps = Vec::new();
        let (volumes, users) = volumes::gather(&self, &node, &mut gaps).map_err(unavailable)?;

        Ok(Cluster {
            kubeconfig: self.kubeconfig,
            server: without_user(&self.server),
            node: self.node,
            provider_id: non_empty(&node.spec.provider_id),
            labels: node.labels(),
            is_uninitialized: node.spec.taints.iter().any(|taint| taint.key == UNINITIALIZED),
            csi_node_id,
            volumes,
            users,
            gaps,
        })
    }

    /// Gets the Node, which has to exist.
    fn get_node(&self) -> View<Node> {
        let path = format!("api/v1/nodes/{}", escaped(&self.node));
        match self.get_unless::<Node>(&path, &[404]).map_err(unavailable)? {
            Some(node) if node.is_node() => Ok(node),
            Some(_) => Err(unavailable(Failure::garbled(&self.server, "the answer is not a Node"))),
            None => Err(not_registered(&self.node)),
        }
    }

    /// Gets the ID under which Cinder CSI has registered this node.
    fn get_csi_node_id(&self) -> Result<Option<String>, Failure> {
        let path = format!("apis/storage.k8s.io/v1/csinodes/{}", escaped(&self.node));
        let Some(csi_node) = self.get_unless::<CsiNode>(&path, &[404])? else {
            return Ok(None);
        };

        let cinder = csi_node.spec.drivers.iter().find(|driver| driver.name == DRIVER);
        Ok(cinder.and_then(|driver| non_empty(&driver.node_id)))
    }

    /// Gets the object at `path`.
    fn get<T: DeserializeOwned + Default>(&self, path: &str) -> Result<T, Failure> {
        let answer = self.api.get(&format!("{}/{path}", self.server))?;
        Ok(forgiving::read(&answer))
    }

    /// Gets the object at `path`, or None if the answer has one of these statuses.
    fn get_unless<T: DeserializeOwned + Default>(&self, path: &str, statuses: &[u16]) -> Result<Option<T>, Failure> {
        let answer = self.api.get_unless(&format!("{}/{path}", self.server), statuses)?;
        Ok(answer.as_ref().map(forgiving::read))
    }
}

/// Whether this user is forbidden to read a file.
fn is_denied(path: &Path) -> bool {
    File::open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// The Node's name: from the certificate in use, else from the kubelet's own, else as the kubelet would work it out.
fn node_name(host: &Host, kubelet: &Kubelet, in_use: &Kubeconfig) -> Option<String> {
    if let Some(name) = in_use.node_name() {
        return Some(name);
    }

    if let Some(path) = &kubelet.kubeconfig
        && let Ok(of_kubelet) = Kubeconfig::read(host, path)
        && let Some(name) = of_kubelet.node_name()
    {
        return Some(name);
    }

    log::debug!("no certificate names the Node, so going by the host name");
    let hostname = kubelet.flag("hostname-override").or(kubelet.hostname.as_deref())?;
    Some(hostname.to_lowercase())
}

/// The finding for a cluster that was not asked.
pub fn skipped(why: &str, fix: &str) -> Box<Finding> {
    log::debug!("not asking the cluster: {why}");
    Box::new(Finding::new(Kind::ClusterNotChecked, format!("the cluster was not checked: {why}")).with_fix(fix))
}

/// The finding for a cluster that could not be asked.
fn unavailable(error: impl Display) -> Box<Finding> {
    let finding = Finding::new(Kind::ClusterUnavailable, "the cluster was not checked")
        .with_evidence(format!("{error:#}"))
        .with_fix("if the kubelet cannot reach the API server either, start there; else name another --kubeconfig");
    Box::new(finding)
}

/// The finding for a cluster that has no Node of this name.
fn not_registered(node: &str) -> Box<Finding> {
    let finding = Finding::new(Kind::NodeNotRegistered, format!("there is no Node called {node}")).with_fix(
        "restart the kubelet so that it registers; the cloud controller deletes a Node whose server it cannot find",
    );
    Box::new(finding)
}
