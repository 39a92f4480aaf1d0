//! The Cinder volumes that this node's pods want, or that its status lists.

use super::{Connection, listed};
use crate::doctor::api::{Cause, Failure, items, segment, text};
use crate::storage::block::VolumeId;
use crate::storage::select::csi::DRIVER;
use crate::text::sha256;
use serde_json::Value;
use std::collections::BTreeMap;

const ZONE_LABELS: [&str; 3] =
    ["topology.cinder.csi.openstack.org/zone", "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

pub struct ClusterVolume {
    pub id: VolumeId,
    pub persistent_volume: Option<String>,
    /// As `namespace/name`.
    pub pods: Vec<String>,
    pub has_running_pod: bool,
    /// Declared with `cinder:`, from before CSI.
    pub is_in_tree: bool,
    pub is_raw_block: bool,
    /// It may be used where all the demands of any one of these are met.
    pub zones: Vec<Vec<ZoneDemand>>,
    /// In the Node's status.
    pub is_listed: bool,
    pub listed_device: Option<String>,
    pub attachment: Option<Attachment>,
}

pub struct ZoneDemand {
    pub label: String,
    pub one_of: Vec<String>,
}

/// A VolumeAttachment.
pub struct Attachment {
    pub name: String,
    pub is_attached: bool,
    pub is_being_deleted: bool,
    pub device: Option<String>,
    pub error: Option<String>,
}

#[derive(Default)]
struct Gathered(BTreeMap<VolumeId, ClusterVolume>);

impl Gathered {
    fn entry(&mut self, id: VolumeId) -> &mut ClusterVolume {
        self.0.entry(id.clone()).or_insert_with(|| ClusterVolume {
            id,
            persistent_volume: None,
            pods: Vec::new(),
            has_running_pod: false,
            is_in_tree: false,
            is_raw_block: false,
            zones: Vec::new(),
            is_listed: false,
            listed_device: None,
            attachment: None,
        })
    }

    /// `source` is a PersistentVolume's spec, or a volume written into the pod.
    fn add(&mut self, pod: &Value, source: &Value, name: Option<String>) {
        let by_csi = source["csi"]["volumeHandle"].as_str().filter(|_| source["csi"]["driver"] == DRIVER);
        let Some(id) = by_csi.or(source["cinder"]["volumeID"].as_str()).and_then(|id| id.parse().ok()) else { return };
        let volume = self.entry(id);
        volume.pods.push(format!("{}/{}", metadata(pod, "namespace"), metadata(pod, "name")));
        volume.has_running_pod |= pod["status"]["phase"] == "Running";
        volume.is_in_tree = by_csi.is_none();
        volume.is_raw_block = source["volumeMode"] == "Block";
        volume.zones = items(&source["nodeAffinity"]["required"]["nodeSelectorTerms"]).iter().map(demands).collect();
        volume.persistent_volume = name;
    }
}

pub fn gather(connection: &Connection, node: &Value, gaps: &mut Vec<String>) -> Result<Vec<ClusterVolume>, Failure> {
    let mut volumes = Gathered::default();
    for (id, device) in listed(node) {
        let volume = volumes.entry(id);
        (volume.is_listed, volume.listed_device) = (true, device);
    }
    let pods =
        connection.get(&format!("api/v1/pods?fieldSelector=spec.nodeName%3D{}", segment(&connection.node)), &[])?;
    for pod in pods.iter().flat_map(|list| items(&list["items"])).filter(|pod| is_alive(pod)) {
        for volume in items(&pod["spec"]["volumes"]).iter().filter(|volume| is_used(pod, volume)) {
            let Some(claim) = claim_name(pod, volume) else {
                volumes.add(pod, volume, None);
                continue;
            };
            match bound_volume(connection, metadata(pod, "namespace"), &claim) {
                Ok(Some(bound)) => volumes.add(pod, &bound["spec"], text(&bound["metadata"]["name"])),
                Ok(None) => gaps.push(format!("claim {claim} of pod {}: it is not bound", metadata(pod, "name"))),
                Err(failure) if matches!(failure.cause, Cause::Status(403 | 404)) => gaps.push(failure.to_string()),
                Err(failure) => return Err(failure),
            }
        }
    }
    for volume in volumes.0.values_mut() {
        volume.attachment = attachment(connection, &volume.id)?;
    }
    Ok(volumes.0.into_values().collect())
}

fn metadata<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"][key].as_str().unwrap_or_default()
}

fn is_alive(pod: &Value) -> bool {
    !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
        && metadata(pod, "deletionTimestamp").is_empty()
}

/// The kubelet stages no volume that no container mounts.
fn is_used(pod: &Value, volume: &Value) -> bool {
    let containers = ["containers", "initContainers", "ephemeralContainers"].map(|kind| items(&pod["spec"][kind]));
    let mut uses =
        containers.into_iter().flatten().flat_map(|c| [items(&c["volumeMounts"]), items(&c["volumeDevices"])]);
    uses.any(|list| list.iter().any(|used| used["name"] == volume["name"]))
}

fn claim_name(pod: &Value, volume: &Value) -> Option<String> {
    if volume["ephemeral"].is_object() {
        return Some(format!("{}-{}", metadata(pod, "name"), volume["name"].as_str()?));
    }
    text(&volume["persistentVolumeClaim"]["claimName"])
}

fn bound_volume(connection: &Connection, namespace: &str, claim: &str) -> Result<Option<Value>, Failure> {
    let path = format!("api/v1/namespaces/{}/persistentvolumeclaims/{}", segment(namespace), segment(claim));
    let Some(name) = connection.get(&path, &[])?.and_then(|claim| text(&claim["spec"]["volumeName"])) else {
        return Ok(None);
    };
    connection.get(&format!("api/v1/persistentvolumes/{}", segment(&name)), &[])
}

fn demands(term: &Value) -> Vec<ZoneDemand> {
    let demand = |expression: &Value| {
        let label = text(&expression["key"]).filter(|key| ZONE_LABELS.contains(&key.as_str()))?;
        let one_of = items(&expression["values"]).iter().filter_map(text).collect();
        (expression["operator"] == "In").then_some(ZoneDemand { label, one_of })
    };
    items(&term["matchExpressions"]).iter().filter_map(demand).collect()
}

/// A node may not list attachments, but their names can be worked out. It is forbidden one that does not exist.
fn attachment(connection: &Connection, id: &VolumeId) -> Result<Option<Attachment>, Failure> {
    let name = format!("csi-{}", sha256(&format!("{id}{DRIVER}{}", connection.node)));
    let found = connection.get(&format!("apis/storage.k8s.io/v1/volumeattachments/{name}"), &[403, 404])?;
    Ok(found.map(|object| {
        let status = &object["status"];
        Attachment {
            name,
            is_attached: status["attached"] == true,
            is_being_deleted: !metadata(&object, "deletionTimestamp").is_empty(),
            device: text(&status["attachmentMetadata"]["DevicePath"]),
            error: text(&status["attachError"]["message"]).or(text(&status["detachError"]["message"])),
        }
    }))
}
