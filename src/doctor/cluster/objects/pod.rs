//! Pods, and the volumes that they ask for.

use super::Metadata;
use super::storage::{CinderSource, CsiSource, VolumeSpec};
use crate::doctor::forgiving::non_empty;
use serde::Deserialize;
use serde_json::Value;

/// The answer to a request for several pods.
#[derive(Default, Deserialize)]
pub struct PodList {
    pub items: Vec<Pod>,
}

/// A Pod.
#[derive(Default, Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

/// A Pod's `spec`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub volumes: Vec<PodVolume>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub ephemeral_containers: Vec<Container>,
}

/// A Pod's `status`.
#[derive(Default, Deserialize)]
pub struct PodStatus {
    pub phase: String,
}

/// A container, with the volumes that it gets as directories and as raw devices.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub volume_mounts: Vec<VolumeUse>,
    pub volume_devices: Vec<VolumeUse>,
}

/// A container's reference to one of its pod's volumes.
#[derive(Default, Deserialize)]
pub struct VolumeUse {
    pub name: Option<String>,
}

/// A volume in a pod: either a claim, or a source that is written into the pod.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodVolume {
    pub name: Option<String>,
    pub persistent_volume_claim: ClaimReference,
    /// An object, if a claim is made for this pod alone.
    pub ephemeral: Value,
    pub csi: CsiSource,
    pub cinder: CinderSource,
}

/// A pod's reference to a claim in its own namespace.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimReference {
    pub claim_name: String,
}

impl Pod {
    /// Whether it still needs its volumes: it has not ended, and is not being deleted.
    pub fn is_alive(&self) -> bool {
        let has_ended = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        !has_ended && !self.metadata.is_being_deleted()
    }

    /// The `namespace/name` of an object beside it.
    pub fn in_its_namespace(&self, name: &str) -> String {
        format!("{}/{name}", self.metadata.namespace)
    }

    /// Whether its containers have been started.
    pub fn is_running(&self) -> bool {
        self.status.phase == "Running"
    }

    /// The volumes that some container uses. The kubelet stages no other.
    pub fn used_volumes(&self) -> impl Iterator<Item = &PodVolume> {
        self.spec.volumes.iter().filter(|volume| self.containers().any(|container| container.uses(volume)))
    }

    /// Its containers of all three kinds.
    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.containers.iter().chain(&self.spec.init_containers).chain(&self.spec.ephemeral_containers)
    }

    /// The name of the claim behind one of its volumes. None for a source that is written into the pod.
    pub fn claim_name(&self, volume: &PodVolume) -> Option<String> {
        if volume.ephemeral.is_object() {
            let volume_name = volume.name.as_ref()?;
            return Some(format!("{}-{volume_name}", self.metadata.name));
        }
        non_empty(&volume.persistent_volume_claim.claim_name)
    }
}

impl Container {
    fn uses(&self, volume: &PodVolume) -> bool {
        self.volume_mounts.iter().chain(&self.volume_devices).any(|used| used.name == volume.name)
    }
}

impl PodVolume {
    /// The source that is written into the pod, in the form that a PersistentVolume would give it.
    pub fn inline_spec(&self) -> VolumeSpec {
        VolumeSpec { csi: self.csi.clone(), cinder: self.cinder.clone(), ..VolumeSpec::default() }
    }
}
