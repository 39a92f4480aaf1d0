//! Claims, PersistentVolumes and VolumeAttachments.

use super::Metadata;
use crate::storage::block::VolumeId;
use crate::storage::select::csi::DRIVER;
use serde::Deserialize;

/// A PersistentVolumeClaim.
#[derive(Default, Deserialize)]
pub struct Claim {
    pub spec: ClaimSpec,
}

/// A claim's `spec`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSpec {
    /// The PersistentVolume that it is bound to, if any.
    pub volume_name: String,
}

/// A PersistentVolume.
#[derive(Default, Deserialize)]
pub struct PersistentVolume {
    pub metadata: Metadata,
    pub spec: VolumeSpec,
}

/// A PersistentVolume's `spec`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSpec {
    pub csi: CsiSource,
    pub cinder: CinderSource,
    /// `Filesystem` or `Block`.
    pub volume_mode: String,
    pub node_affinity: NodeAffinity,
}

/// A volume of any CSI driver.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CsiSource {
    pub driver: String,
    pub volume_handle: Option<String>,
}

/// A Cinder volume in the form from before CSI.
#[derive(Clone, Default, Deserialize)]
pub struct CinderSource {
    #[serde(rename = "volumeID")]
    pub volume_id: String,
}

/// The nodes that may use a volume.
#[derive(Default, Deserialize)]
pub struct NodeAffinity {
    pub required: NodeSelector,
}

/// The nodes that match any one of these terms.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<SelectorTerm>,
}

/// The nodes that match all of these expressions.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SelectorTerm {
    pub match_expressions: Vec<SelectorExpression>,
}

/// A test of one of a Node's labels.
#[derive(Default, Deserialize)]
pub struct SelectorExpression {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

/// A request to a CSI driver to attach one volume to one node.
#[derive(Default, Deserialize)]
pub struct VolumeAttachment {
    pub metadata: Metadata,
    pub status: AttachmentStatus,
}

/// A VolumeAttachment's `status`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub attached: bool,
    pub attachment_metadata: AttachmentMetadata,
    pub attach_error: AttachmentError,
    pub detach_error: AttachmentError,
}

/// What Cinder CSI noted when it attached the volume.
#[derive(Default, Deserialize)]
pub struct AttachmentMetadata {
    #[serde(rename = "DevicePath")]
    pub device_path: String,
}

/// The last error of an attach or a detach.
#[derive(Default, Deserialize)]
pub struct AttachmentError {
    pub message: String,
}

impl VolumeSpec {
    /// The volume's ID as Cinder CSI has it. None for another driver's volume, or one from before CSI.
    pub fn cinder_csi_handle(&self) -> Option<&str> {
        if self.csi.driver == DRIVER { self.csi.volume_handle.as_deref() } else { None }
    }

    /// The volume's ID, if it is Cinder's in either form.
    pub fn cinder_id(&self) -> Option<VolumeId> {
        self.cinder_csi_handle().unwrap_or(&self.cinder.volume_id).parse().ok()
    }
}
