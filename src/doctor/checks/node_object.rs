//! The Node in Kubernetes: whether the cloud controller and Cinder CSI can tell which server it is.

use super::NOT_OURS;
use crate::config::Config;
use crate::doctor::Views;
use crate::doctor::cluster::Cluster;
use crate::doctor::finding::{Finding, Kind, Side};
use crate::text::quoted;

/// The cloud controller sets it when it initializes a Node.
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const REJOIN: &str =
    "a provider ID cannot be changed: drain and delete the Node, run `novanode boot`, and restart the kubelet";

pub fn check(views: &Views, config: &Config) -> Vec<Finding> {
    let Ok(cluster) = &views.cluster else {
        let by_flag = views.setup.kubelet.flag("provider-id");
        let found = by_flag.and_then(|id| provider_id(id, "the kubelet's --provider-id", views, config));
        return found.map(|finding| finding.blaming(Side::Node)).into_iter().collect();
    };
    let wants_controller = config.kubelet.external_cloud_provider;
    let identified = match &cluster.provider_id {
        Some(id) => provider_id(id, "the Node's provider ID", views, config),
        None => wants_controller.then(|| without_provider_id(cluster, views)),
    };
    [identified, initialization(cluster, wants_controller), csi_node_id(cluster, views)].into_iter().flatten().collect()
}

fn provider_id(id: &str, what: &str, views: &Views, config: &Config) -> Option<Finding> {
    let given = format!("{what} is {}", quoted(id));
    let rest = if id.contains("://") { id.strip_prefix("openstack://") } else { Some(id) };
    let parts = rest.and_then(|rest| rest.split_once('/')).filter(|(_, uuid)| !uuid.is_empty() && !uuid.contains('/'));
    let Some((region, uuid)) = parts else {
        let first = id.starts_with("k3s://").then_some("set `disable-cloud-controller: true` on the k3s servers");
        let steps: Vec<&str> = first.into_iter().chain([REJOIN]).collect();
        let finding = Kind::ProviderIdForeign.found(format!("{what} is not an OpenStack one"), &steps);
        return config.kubelet.external_cloud_provider.then(|| finding.because([given]));
    };
    if let Some(instance) = views.setup.instance.as_ref().filter(|own| !uuid.eq_ignore_ascii_case(own.uuid.as_str())) {
        let message = format!("{what} is another instance's, so the cloud controller follows the wrong server");
        let evidence = [given, format!("this instance is {}", instance.uuid)];
        return Some(Kind::ProviderIdOtherInstance.found(message, &[REJOIN]).because(evidence));
    }
    let in_files = views
        .setup
        .cloud_confs
        .iter()
        .filter_map(|conf| Some((conf.parsed.global("region")?, conf.path.display().to_string())));
    let in_config = config.region.as_deref().map(|region| (region, "novanode's config".into()));
    let in_cloud = views.cloud.as_ref().ok().map(|cloud| (cloud.region.as_str(), "OpenStack".into()));
    let (own, origin) =
        in_files.chain(in_config).chain(in_cloud).find(|(own, _)| !region.is_empty() && *own != region)?;
    let message = format!("{what} has the wrong region, so the cloud controller does not look it up");
    let steps = ["if the ID is right, mend the region in cloud.conf; case matters", REJOIN];
    Some(Kind::ProviderIdWrongRegion.found(message, &steps).because([given, format!("{origin} says {}", quoted(own))]))
}

/// Without an ID, the cloud controller looks for a server of the Node's name.
fn without_provider_id(cluster: &Cluster, views: &Views) -> Finding {
    let by_nova = views.cloud.as_ref().ok().and_then(|cloud| cloud.server_name.as_ref());
    let instance = views.setup.instance.as_ref();
    let (node, id) = (&cluster.node, instance.map_or("UUID", |instance| instance.uuid.as_str()));
    let fix = format!(r#"kubectl patch node {node} -p '{{"spec":{{"providerID":"openstack:///{id}"}}}}'"#);
    match by_nova.or(instance.and_then(|instance| instance.name.as_ref())).filter(|name| *name != node) {
        Some(name) => (Kind::NodeNameMismatch)
            .found(
                "the Node has no provider ID and its name is not the server's, so the cloud controller cannot find it",
                &[&fix],
            )
            .because([format!("the Node is called {}, and the server {}", quoted(node), quoted(name))]),
        None => (Kind::ProviderIdMissing)
            .found("the Node has no provider ID, so only its name ties it to a server", &[&fix])
            .because([format!("Node {node} has no spec.providerID")]),
    }
}

fn initialization(cluster: &Cluster, wants_controller: bool) -> Option<Finding> {
    if cluster.is_uninitialized {
        let fix = "see that openstack-cloud-controller-manager runs, and read its log for this Node's name";
        let finding =
            Kind::NodeUninitialized.found("the cloud controller has not initialized the Node", &[NOT_OURS, fix]);
        return Some(finding.because(["it still has the taint node.cloudprovider.kubernetes.io/uninitialized".into()]));
    }
    (wants_controller && !cluster.labels.contains_key(INSTANCE_TYPE)).then(|| {
        let message = "the Node joined without the external cloud provider, so the cloud controller passes it over";
        let taint = "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule";
        let fix = format!("kubectl taint node {} {taint}", cluster.node);
        let steps = ["with the cloud controller running, have it initialize the Node now:", &fix];
        let evidence = format!("it has neither the uninitialized taint nor the label {INSTANCE_TYPE}");
        Kind::NodeNeverInitialized.found(message, &steps).because([evidence])
    })
}

fn csi_node_id(cluster: &Cluster, views: &Views) -> Option<Finding> {
    let own = &views.setup.instance.as_ref()?.uuid;
    let other = cluster.csi_node_id.as_ref().filter(|id| !id.eq_ignore_ascii_case(own.as_str()))?;
    let fix = "restart this node's Cinder CSI pod, which reads the instance's ID once, at its start";
    let finding = Kind::CsiNodeIdMismatch.found("Cinder CSI attaches this node's volumes to another server", &[fix]);
    Some(finding.because([format!("the CSINode gives {}, and this instance is {own}", quoted(other))]))
}
