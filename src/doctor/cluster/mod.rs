//! Kubernetes' account, from requests that a node's own rights allow.

mod kubeconfig;
pub mod volumes;
pub mod watch;

use super::View;
use super::api::{Api, Failure, items, segment, text, without_user};
use super::finding::{Finding, Kind};
use super::node::kubelet::Kubelet;
use crate::storage::block::VolumeId;
use crate::storage::select::csi::DRIVER;
use crate::sys::Host;
use anyhow::{Context, Result};
use kubeconfig::Kubeconfig;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use volumes::ClusterVolume;

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

pub struct Connection {
    api: Api,
    server: String,
    node: String,
    kubeconfig: PathBuf,
}

pub struct Cluster {
    pub kubeconfig: PathBuf,
    pub server: String,
    pub node: String,
    pub provider_id: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub is_uninitialized: bool,
    /// What Cinder CSI calls this node. None if the driver has not registered here.
    pub csi_node_id: Option<String>,
    pub volumes: Vec<ClusterVolume>,
    pub gaps: Vec<String>,
}

fn unavailable(error: impl std::fmt::Display) -> Box<Finding> {
    let fix = "if the kubelet cannot reach the API server either, start there; else name another --kubeconfig";
    Box::new(Kind::ClusterUnavailable.found("the cluster was not checked", &[fix]).because([format!("{error:#}")]))
}

pub fn skipped(why: &str, fix: &str) -> Box<Finding> {
    Box::new(Kind::ClusterNotChecked.found(format!("the cluster was not checked: {why}"), &[fix]))
}

impl Connection {
    pub fn open(host: &Host, kubelet: &Kubelet, typed: Option<&Path>) -> View<Self> {
        let Some(path) = typed.or(kubelet.kubeconfig.as_deref()) else {
            return Err(skipped("the kubelet has no kubeconfig", "name one with --kubeconfig"));
        };
        let is_denied = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
        if typed.is_none() && std::fs::File::open(host.path(path)).is_err_and(is_denied) {
            return Err(skipped("only root may read the kubelet's kubeconfig", "use sudo, or name a --kubeconfig"));
        }
        Self::through(host, kubelet, path, typed.is_some())
            .with_context(|| path.display().to_string())
            .map_err(unavailable)
    }

    fn through(host: &Host, kubelet: &Kubelet, path: &Path, is_typed: bool) -> Result<Self> {
        let kubeconfig = match is_typed {
            true => Kubeconfig::read(&Host::new(None)?, path)?,
            false => Kubeconfig::read(host, path)?,
        };
        let by_own_certificate = || Kubeconfig::read(host, kubelet.kubeconfig.as_ref()?).ok()?.node_name();
        let by_hostname = kubelet.flag("hostname-override").or(kubelet.hostname.as_deref()).map(str::to_lowercase);
        let node = kubeconfig.node_name().or_else(by_own_certificate).or(by_hostname);
        let node = node.context("nothing says what this Node is called")?;
        Ok(Self { api: kubeconfig.connect(host)?, server: kubeconfig.server, node, kubeconfig: path.into() })
    }

    fn get(&self, path: &str, unless: &[u16]) -> Result<Option<Value>, Failure> {
        self.api.get_unless(&format!("{}/{path}", self.server), unless)
    }

    pub fn observe(mut self) -> View<Cluster> {
        self.api.restart_clock();
        let name = segment(&self.node);
        let Some(node) = self.get(&format!("api/v1/nodes/{name}"), &[404]).map_err(unavailable)? else {
            let fix = "restart the kubelet so that it registers; the cloud controller deletes a Node whose server it cannot find";
            return Err(Box::new(
                Kind::NodeNotRegistered.found(format!("there is no Node called {}", self.node), &[fix]),
            ));
        };
        if node["kind"] != "Node" {
            return Err(unavailable(Failure::garbled(&self.server, "the answer is not a Node")));
        }
        let csi_node = self.get(&format!("apis/storage.k8s.io/v1/csinodes/{name}"), &[404]).map_err(unavailable)?;
        let drivers = csi_node.as_ref().map(|csi_node| items(&csi_node["spec"]["drivers"])).unwrap_or_default();
        let mut gaps = Vec::new();
        Ok(Cluster {
            volumes: volumes::gather(&self, &node, &mut gaps).map_err(unavailable)?,
            provider_id: text(&node["spec"]["providerID"]),
            labels: serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default(),
            is_uninitialized: items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == UNINITIALIZED),
            csi_node_id: drivers.iter().find(|driver| driver["name"] == DRIVER).and_then(|own| text(&own["nodeID"])),
            server: without_user(&self.server),
            kubeconfig: self.kubeconfig,
            node: self.node,
            gaps,
        })
    }
}

/// The Cinder volumes in a Node's status, each with the device path given there.
fn listed(node: &Value) -> Vec<(VolumeId, Option<String>)> {
    let volume = |entry: &Value| {
        let name = entry["name"].as_str()?;
        let by_csi =
            name.strip_prefix("kubernetes.io/csi/").and_then(|rest| rest.strip_prefix(DRIVER)?.strip_prefix('^'));
        Some((by_csi.or(name.strip_prefix("kubernetes.io/cinder/"))?.parse().ok()?, text(&entry["devicePath"])))
    };
    items(&node["status"]["volumesAttached"]).iter().filter_map(volume).collect()
}
