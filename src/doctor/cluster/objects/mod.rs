//! Kubernetes objects as the API server sends them, with only the fields that doctor uses.
//!
//! They are read by [`crate::doctor::forgiving`], so a field that was not sent is empty.

mod node;
mod pod;
mod storage;

pub use node::{CsiNode, Node, NodeEvent};
pub use pod::{Pod, PodList};
pub use storage::{Claim, PersistentVolume, SelectorTerm, VolumeAttachment, VolumeSpec};

use serde::Deserialize;

/// The name and the life cycle of an object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub deletion_timestamp: String,
}

impl Metadata {
    /// Whether the object has been deleted, and only waits to be cleaned up.
    pub fn is_being_deleted(&self) -> bool {
        !self.deletion_timestamp.is_empty()
    }
}
