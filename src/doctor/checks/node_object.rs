//! The Node in Kubernetes: whether the cloud controller and Cinder CSI can tell which server it is.

use super::{AS_CLUSTER_ADMIN, NOT_OURS, found};
use crate::config::Config;
use crate::doctor::Views;
use crate::doctor::cluster::Cluster;
use crate::doctor::finding::{Finding, Kind, Side};
use crate::text::{quoted, shell_word};

/// A label that the cloud controller sets when it initializes a Node.
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// The step that gives a Node another provider ID.
const REJOIN: &str =
    "a provider ID cannot be changed: drain and delete the Node, run `novanode boot`, and restart the kubelet";

/// Checks the Node. Without the cluster, it checks the provider ID that the kubelet would register.
pub fn check(views: &Views, config: &Config) -> Vec<Finding> {
    match &views.cluster {
        Ok(cluster) => found([
            check_node_provider_id(cluster, views, config),
            check_initialized(cluster, views, config),
            check_csi_node_id(cluster, views),
        ]),
        Err(_) => found([check_kubelet_provider_id(views, config)]),
    }
}

/// Checks the Node's provider ID, or its lack of one.
fn check_node_provider_id(cluster: &Cluster, views: &Views, config: &Config) -> Option<Finding> {
    match &cluster.provider_id {
        Some(id) => ProviderId { id, title: "the Node's provider ID" }.check(views, config),
        None if config.kubelet.external_cloud_provider => Some(without_provider_id(cluster, views)),
        None => None,
    }
}

/// Checks the provider ID in the kubelet's arguments.
fn check_kubelet_provider_id(views: &Views, config: &Config) -> Option<Finding> {
    let id = views.setup.kubelet.flag("provider-id")?;
    let finding = ProviderId { id, title: "the kubelet's --provider-id" }.check(views, config)?;
    Some(finding.blaming(Side::Node))
}

/// A provider ID to check.
struct ProviderId<'a> {
    id: &'a str,
    /// What a message calls it.
    title: &'static str,
}

impl ProviderId<'_> {
    /// Finds the first thing that is wrong with it: its form, its instance or its region.
    fn check(&self, views: &Views, config: &Config) -> Option<Finding> {
        match self.region_and_instance() {
            Some((region, instance)) => {
                self.check_instance(instance, views).or_else(|| self.check_region(region, views, config))
            }
            None if config.kubelet.external_cloud_provider => Some(self.foreign()),
            None => None,
        }
    }

    /// The two parts of `openstack://REGION/INSTANCE`. The scheme may be missing, and the region empty.
    fn region_and_instance(&self) -> Option<(&str, &str)> {
        let path = if self.id.contains("://") { self.id.strip_prefix("openstack://")? } else { self.id };
        let (region, instance) = path.split_once('/')?;
        if instance.is_empty() || instance.contains('/') {
            return None;
        }
        Some((region, instance))
    }

    /// Starts a finding that says `predicate` of it, and quotes it as evidence.
    fn finding(&self, kind: Kind, predicate: &str) -> Finding {
        Finding::new(kind, format!("{} {predicate}", self.title)).with_evidence(format!(
            "{} is {}",
            self.title,
            quoted(self.id)
        ))
    }

    fn foreign(&self) -> Finding {
        let mut finding = self.finding(Kind::ProviderIdForeign, "is not an OpenStack one");
        if self.id.starts_with("k3s://") {
            finding = finding.with_fix("set `disable-cloud-controller: true` on the k3s servers");
        }
        finding.with_fix(REJOIN)
    }

    fn check_instance(&self, instance: &str, views: &Views) -> Option<Finding> {
        let own = &views.setup.instance.as_ref()?.uuid;
        if own.is_written_as(instance) {
            return None;
        }

        let finding = self
            .finding(
                Kind::ProviderIdOtherInstance,
                "is another instance's, so the cloud controller follows the wrong server",
            )
            .with_evidence(format!("this instance is {own}"))
            .with_fix(REJOIN);
        Some(finding)
    }

    fn check_region(&self, region: &str, views: &Views, config: &Config) -> Option<Finding> {
        if region.is_empty() {
            return None;
        }

        let (origin, other) = stated_regions(views, config).into_iter().find(|&(_, stated)| stated != region)?;
        let finding = self
            .finding(Kind::ProviderIdWrongRegion, "has the wrong region, so the cloud controller does not look it up")
            .with_evidence(format!("{origin} says {}", quoted(other)))
            .with_fix("if the ID is right, mend the region in cloud.conf; case matters")
            .with_fix(REJOIN);
        Some(finding)
    }
}

/// Everything that says which region this is, each with what it says.
fn stated_regions<'a>(views: &'a Views, config: &'a Config) -> Vec<(String, &'a str)> {
    let mut regions = Vec::new();
    for conf in &views.setup.cloud_confs {
        if let Some(region) = conf.parsed.global("region") {
            regions.push((conf.path.display().to_string(), region));
        }
    }
    if let Some(region) = &config.region {
        regions.push(("novanode's config".into(), region));
    }
    if let Ok(cloud) = &views.cloud {
        regions.push(("OpenStack".into(), &cloud.region));
    }
    regions
}

/// The finding for a Node with no provider ID. The cloud controller then looks for a server of the Node's name.
fn without_provider_id(cluster: &Cluster, views: &Views) -> Finding {
    let node = &cluster.node;
    let finding = match server_name(views) {
        Some(server) if server != node => {
            let message =
                "the Node has no provider ID and its name is not the server's, so the cloud controller cannot find it";
            Finding::new(Kind::NodeNameMismatch, message).with_evidence(format!(
                "the Node is called {}, and the server {}",
                quoted(node),
                quoted(server)
            ))
        }
        _ => Finding::new(Kind::ProviderIdMissing, "the Node has no provider ID, so only its name ties it to a server")
            .with_evidence(format!("Node {node} has no spec.providerID")),
    };

    // A provider ID cannot be changed, so no command with a placeholder is offered for pasting.
    let Some(instance) = &views.setup.instance else {
        return finding.with_fix("first find out which instance this is: see identity-unknown");
    };
    let patch = format!(r#"{{"spec":{{"providerID":"openstack:///{}"}}}}"#, instance.uuid);
    finding
        .with_fix(format!("give it one, {AS_CLUSTER_ADMIN}:"))
        .with_fix(format!("kubectl patch node {} -p '{patch}'", shell_word(node)))
}

/// The server's name: as Nova has it now, or else as the instance's metadata has it.
fn server_name(views: &Views) -> Option<&str> {
    if let Ok(cloud) = &views.cloud
        && let Some(name) = &cloud.server_name
    {
        return Some(name);
    }
    views.setup.instance.as_ref()?.name.as_deref()
}

/// Finds a Node that the cloud controller has yet to initialize, or never will.
fn check_initialized(cluster: &Cluster, views: &Views, config: &Config) -> Option<Finding> {
    if cluster.is_uninitialized {
        let mut finding = Finding::new(Kind::NodeUninitialized, "the cloud controller has not initialized the Node")
            .with_evidence("it still has the taint node.cloudprovider.kubernetes.io/uninitialized")
            .with_fix(NOT_OURS)
            .with_fix("see that openstack-cloud-controller-manager runs, and read its log for this Node's name");

        if let Some(node_ip) = views.setup.kubelet.flag("node-ip") {
            finding = finding.with_fix(format!(
                "it also leaves the taint on unless Neutron has the node IP {node_ip} on an active port of this server, \
                 in a network that `internal-network-name` in its cloud.conf does not leave out"
            ));
        }
        return Some(finding);
    }

    if !config.kubelet.external_cloud_provider || cluster.labels.contains_key(INSTANCE_TYPE) {
        return None;
    }

    let message = "the Node joined without the external cloud provider, so the cloud controller passes it over";
    let taint = "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule";
    let finding = Finding::new(Kind::NodeNeverInitialized, message)
        .with_evidence(format!("it has neither the uninitialized taint nor the label {INSTANCE_TYPE}"))
        .with_fix(format!("once the cloud controller runs, have it initialize the Node, {AS_CLUSTER_ADMIN}:"))
        .with_fix(format!("kubectl taint node {} {taint}", shell_word(&cluster.node)));
    Some(finding)
}

/// Finds a Cinder CSI that takes this node for another server.
fn check_csi_node_id(cluster: &Cluster, views: &Views) -> Option<Finding> {
    let own = &views.setup.instance.as_ref()?.uuid;
    let registered = cluster.csi_node_id.as_ref()?;
    if own.is_written_as(registered) {
        return None;
    }

    let finding = Finding::new(Kind::CsiNodeIdMismatch, "Cinder CSI attaches this node's volumes to another server")
        .with_evidence(format!("the CSINode gives {}, and this instance is {own}", quoted(registered)))
        .with_fix("restart this node's Cinder CSI pod, which reads the instance's ID once, at its start");
    Some(finding)
}
