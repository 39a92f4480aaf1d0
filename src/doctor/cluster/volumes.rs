//! The Cinder volumes that this node's pods want, or that its status lists.

use super::Connection;
use super::objects::{Claim, Node, PersistentVolume, Pod, PodList, SelectorTerm, VolumeAttachment, VolumeSpec};
use crate::doctor::api::{Cause, Failure, escaped};
use crate::doctor::forgiving::non_empty;
use crate::storage::block::VolumeId;
use crate::storage::select::csi::DRIVER;
use crate::text::sha256;
use std::collections::{BTreeMap, BTreeSet};

/// The labels that name a Node's zone.
const ZONE_LABELS: [&str; 3] =
    ["topology.cinder.csi.openstack.org/zone", "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

/// What Kubernetes says of one Cinder volume on this node.
pub struct ClusterVolume {
    pub id: VolumeId,
    /// The name of its PersistentVolume. None if no pod here reaches it through a claim.
    pub persistent_volume: Option<String>,
    /// That claim, as `namespace/name`.
    pub claim: Option<String>,
    /// The pods here that want it, as `namespace/name`.
    pub pods: Vec<String>,
    pub has_running_pod: bool,
    /// Whether it is declared with `cinder:`, from before CSI.
    pub is_in_tree: bool,
    /// Whether pods get it as a device, and not as a directory.
    pub is_raw_block: bool,
    /// Where it may be used: on a node that meets all the demands in any one of these lists.
    pub zones: Vec<Vec<ZoneDemand>>,
    /// Whether the Node's status lists it as attached.
    pub is_listed: bool,
    /// The device path that the Node's status gives for it.
    pub listed_device: Option<String>,
    pub attachment: Option<Attachment>,
}

/// The pods on this node that have not ended, and their claims, with or without a Cinder volume. Each is `namespace/name`.
#[derive(Default)]
pub struct Users {
    pub pods: BTreeSet<String>,
    pub claims: BTreeSet<String>,
}

/// A zone label that a Node must have, with one of these values.
pub struct ZoneDemand {
    pub label: String,
    pub one_of: Vec<String>,
}

/// What a volume's VolumeAttachment for this node says.
pub struct Attachment {
    pub name: String,
    pub is_attached: bool,
    pub is_being_deleted: bool,
    pub device: Option<String>,
    /// The last error of an attach, or else of a detach.
    pub error: Option<String>,
}

impl ClusterVolume {
    /// A volume of which only the ID is known so far.
    fn new(id: VolumeId) -> Self {
        Self {
            id,
            persistent_volume: None,
            claim: None,
            pods: Vec::new(),
            has_running_pod: false,
            is_in_tree: false,
            is_raw_block: false,
            zones: Vec::new(),
            is_listed: false,
            listed_device: None,
            attachment: None,
        }
    }
}

/// The volumes found so far.
type Volumes = BTreeMap<VolumeId, ClusterVolume>;

/// Collects the volumes from the Node's status and from its pods, and then asks for the attachment of each.
pub(super) fn gather(
    connection: &Connection,
    node: &Node,
    gaps: &mut Vec<String>,
) -> Result<(Vec<ClusterVolume>, Users), Failure> {
    let mut volumes = Volumes::new();
    for (id, listed_device) in node.cinder_volumes() {
        volumes.insert(id.clone(), ClusterVolume { is_listed: true, listed_device, ..ClusterVolume::new(id) });
    }

    let pods: PodList =
        connection.get(&format!("api/v1/pods?fieldSelector=spec.nodeName%3D{}", escaped(&connection.node)))?;
    let mut users = Users::default();
    for pod in pods.items.iter().filter(|pod| pod.is_alive()) {
        let claims = pod.used_volumes().filter_map(|volume| pod.claim_name(volume));
        users.claims.extend(claims.map(|claim| pod.in_its_namespace(&claim)));
        users.pods.insert(pod.in_its_namespace(&pod.metadata.name));

        add_volumes_of(pod, connection, &mut volumes, gaps)?;
    }

    for volume in volumes.values_mut() {
        volume.attachment = get_attachment(connection, &volume.id)?;
    }
    Ok((volumes.into_values().collect(), users))
}

/// Adds the volumes that one pod uses. A claim that cannot be followed is a gap.
fn add_volumes_of(
    pod: &Pod,
    connection: &Connection,
    volumes: &mut Volumes,
    gaps: &mut Vec<String>,
) -> Result<(), Failure> {
    for volume in pod.used_volumes() {
        let Some(claim) = pod.claim_name(volume) else {
            add_use(volumes, pod, &volume.inline_spec(), None, None);
            continue;
        };

        match get_bound_volume(connection, &pod.metadata.namespace, &claim) {
            Ok(Some(bound)) => add_use(volumes, pod, &bound.spec, non_empty(&bound.metadata.name), Some(&claim)),
            Ok(None) => gaps.push(format!("claim {claim} of pod {}: it is not bound", pod.metadata.name)),
            Err(failure) if matches!(failure.cause, Cause::Status(403 | 404)) => gaps.push(failure.to_string()),
            Err(failure) => return Err(failure),
        }
    }
    Ok(())
}

/// Notes that `pod` wants the volume that `spec` describes, unless that is not Cinder's.
fn add_use(
    volumes: &mut Volumes,
    pod: &Pod,
    spec: &VolumeSpec,
    persistent_volume: Option<String>,
    claim: Option<&str>,
) {
    let Some(id) = spec.cinder_id() else {
        return;
    };

    let volume = volumes.entry(id.clone()).or_insert_with(|| ClusterVolume::new(id));
    volume.persistent_volume = persistent_volume;
    volume.claim = claim.map(|claim| pod.in_its_namespace(claim));
    volume.pods.push(pod.in_its_namespace(&pod.metadata.name));
    volume.has_running_pod |= pod.is_running();
    volume.is_in_tree = spec.cinder_csi_handle().is_none();
    volume.is_raw_block = spec.volume_mode == "Block";
    volume.zones = spec.node_affinity.required.node_selector_terms.iter().map(zone_demands).collect();
}

/// What one term of a volume's node affinity demands of the zone. Its other demands are left out.
fn zone_demands(term: &SelectorTerm) -> Vec<ZoneDemand> {
    let mut demands = Vec::new();
    for expression in &term.match_expressions {
        if expression.operator == "In" && ZONE_LABELS.contains(&expression.key.as_str()) {
            let one_of = expression.values.iter().filter_map(|zone| non_empty(zone)).collect();
            demands.push(ZoneDemand { label: expression.key.clone(), one_of });
        }
    }
    demands
}

/// Gets the PersistentVolume that a claim is bound to. None if it is not bound.
fn get_bound_volume(
    connection: &Connection,
    namespace: &str,
    claim: &str,
) -> Result<Option<PersistentVolume>, Failure> {
    let path = format!("api/v1/namespaces/{}/persistentvolumeclaims/{}", escaped(namespace), escaped(claim));
    let claim: Claim = connection.get(&path)?;
    if claim.spec.volume_name.is_empty() {
        return Ok(None);
    }

    let path = format!("api/v1/persistentvolumes/{}", escaped(&claim.spec.volume_name));
    Ok(Some(connection.get(&path)?))
}

/// Gets a volume's VolumeAttachment for this node, if it has one.
fn get_attachment(connection: &Connection, id: &VolumeId) -> Result<Option<Attachment>, Failure> {
    // A node may not list attachments, but their names can be worked out.
    let name = format!("csi-{}", sha256(&format!("{id}{DRIVER}{}", connection.node)));
    let path = format!("apis/storage.k8s.io/v1/volumeattachments/{name}");

    // A node is forbidden one that does not exist, so 403 means the same as 404.
    let Some(VolumeAttachment { metadata, status }) = connection.get_unless(&path, &[403, 404])? else {
        return Ok(None);
    };
    Ok(Some(Attachment {
        name,
        is_attached: status.attached,
        is_being_deleted: metadata.is_being_deleted(),
        device: non_empty(&status.attachment_metadata.device_path),
        error: non_empty(&status.attach_error.message).or(non_empty(&status.detach_error.message)),
    }))
}
