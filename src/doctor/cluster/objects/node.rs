//! The Node, and the CSINode beside it.

use crate::doctor::forgiving::non_empty;
use crate::storage::block::VolumeId;
use crate::storage::select::csi::DRIVER;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// A Node, or whatever was sent in its place.
#[derive(Default, Deserialize)]
pub struct Node {
    pub kind: String,
    /// What went wrong, if this is a Status and not a Node.
    pub reason: String,
    pub metadata: NodeMetadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

/// A Node's `metadata`.
#[derive(Default, Deserialize)]
pub struct NodeMetadata {
    pub labels: Value,
    /// A number that grows with each change, as text.
    #[serde(rename = "resourceVersion")]
    pub resource_version: String,
}

/// A Node's `spec`.
#[derive(Default, Deserialize)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub taints: Vec<Taint>,
}

/// A mark that keeps pods off a Node.
#[derive(Default, Deserialize)]
pub struct Taint {
    pub key: String,
}

/// A Node's `status`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub volumes_attached: Vec<AttachedVolume>,
}

/// A volume, of any driver, that the controller manager takes to be attached.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachedVolume {
    pub name: String,
    pub device_path: String,
}

/// One line of a watch on a Node.
#[derive(Default, Deserialize)]
pub struct NodeEvent {
    pub object: Node,
}

/// The CSI drivers that have registered on a node.
#[derive(Default, Deserialize)]
pub struct CsiNode {
    pub spec: CsiNodeSpec,
}

/// A CSINode's `spec`.
#[derive(Default, Deserialize)]
pub struct CsiNodeSpec {
    pub drivers: Vec<CsiDriver>,
}

/// One driver, and what it calls the node.
#[derive(Default, Deserialize)]
pub struct CsiDriver {
    pub name: String,
    #[serde(rename = "nodeID")]
    pub node_id: String,
}

impl Node {
    /// Whether what was sent really is a Node.
    pub fn is_node(&self) -> bool {
        self.kind == "Node"
    }

    /// Its labels, or none at all unless each is a string.
    pub fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::deserialize(&self.metadata.labels).unwrap_or_default()
    }

    /// The Cinder volumes that its status lists, each with the device path given there.
    pub fn cinder_volumes(&self) -> BTreeMap<VolumeId, Option<String>> {
        let mut devices = BTreeMap::new();
        for volume in &self.status.volumes_attached {
            if let Some(id) = volume.cinder_id() {
                devices.insert(id, non_empty(&volume.device_path));
            }
        }
        devices
    }
}

impl AttachedVolume {
    /// Its ID, if it is Cinder's: by CSI, or by the plugin that was built in before that.
    fn cinder_id(&self) -> Option<VolumeId> {
        let by_csi = self.name.strip_prefix(&format!("kubernetes.io/csi/{DRIVER}^"));
        let in_tree = self.name.strip_prefix("kubernetes.io/cinder/");
        by_csi.or(in_tree)?.parse().ok()
    }
}
