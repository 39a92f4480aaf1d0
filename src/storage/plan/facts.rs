//! The plain values that a plan is made from.

use crate::config::{FormatPolicy, Volume};
use crate::reason::Obstacle;
use crate::storage::block::VolumeId;
use crate::storage::block::probe::{Content, Emptiness, Labels, Superblock};
use crate::storage::fs::marker::Marker;
use crate::storage::history::MountHistory;
use crate::storage::layer::note::Place;
use crate::storage::layer::{Layer, Unfinished, luks};
use crate::storage::mount::Target;
use crate::storage::mount::fstab::FstabSource;
use crate::storage::mount::mount_point::Occupant;
use crate::storage::select::csi::CsiUse;
use crate::uuid::Uuid;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

/// What is asked for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub name: &'a str,
    pub volume: &'a Volume,
    pub tenure: Tenure,
    pub past: Past,
}

/// How long a mount is meant to last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tenure {
    /// It is mounted at every boot, so its paths are protected and remembered.
    Declared,
    UntilReboot,
}

/// How to treat what this node knows of the volume's past.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Past {
    /// It may forbid.
    Counts,
    /// It may forbid, and an earlier try saw data on this disk.
    HeldData,
    /// A person has said that the volume is right as it is now.
    Accepted,
}

/// What a try found on a disk that it would not have formatted. The variants are in the order of their weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Seen {
    #[default]
    Nothing,
    /// Data with no signature, which only `if-no-signature` formats over.
    Noise,
    /// A filesystem or another signature, which no policy formats over.
    Signature,
}

impl Past {
    /// The past of a disk on which an earlier try has seen this.
    pub fn after(seen: Seen, policy: FormatPolicy) -> Self {
        match seen {
            Seen::Nothing => Self::Counts,
            Seen::Noise if policy == FormatPolicy::IfNoSignature => Self::Counts,
            Seen::Noise | Seen::Signature => Self::HeldData,
        }
    }
}

/// Everything that the decision about one attached volume rests on.
#[derive(Clone, Debug)]
pub struct Facts {
    pub id: VolumeId,
    pub is_local: bool,
    /// Of the highest device that is there. While a stripe is pending, that is its first member.
    pub disk: DiskFacts,
    /// The rest of the members, while a stripe is pending.
    pub other_members: Vec<DiskFacts>,
    /// The layer that makes that device. None if it is a disk.
    pub top_layer: Option<Layer>,
    /// The layers above it that are still to be opened or made.
    pub pending: Vec<Layer>,
    pub unfinished: Unfinished,
    /// A warning about the key, or why there is none to be had.
    pub key: Result<Option<String>, Obstacle>,
    pub paths: Vec<PathFacts>,
    /// Or why it cannot be read.
    pub history: Result<Arc<MountHistory>, String>,
    pub instance: Option<Uuid>,
    pub csi: CsiUse,
    pub wants_selinux_labels: bool,
    /// Of the programs that a plan may need.
    pub missing_programs: Vec<&'static str>,
    /// Why an `owner` cannot be looked up.
    pub owner_error: Option<String>,
}

/// What the device holds, and who has it.
#[derive(Clone, Debug)]
pub struct DiskFacts {
    pub node: PathBuf,
    /// The whole disk or disks below it, by which messages name the volume.
    pub disk_nodes: String,
    pub content: Content,
    pub labels: Labels,
    /// What the filesystem holds, if it is on a local disk and has Nova's label.
    pub novas_filesystem: Option<Emptiness>,
    /// Where it has our note of an unfinished layer.
    pub note: Option<Place>,
    pub luks_mark: luks::Mark,
    pub superblock: Option<Superblock>,
    /// Or why its place cannot be read.
    pub marker: Result<Option<Marker>, String>,
    pub starts_with_zeros: bool,
    /// Whether its signature may be chance. That permits a format only in a mapping that bears our mark of being new.
    pub is_signature_amid_noise: bool,
    pub length: u64,
    pub read_only: bool,
    pub user: Option<DiskUser>,
}

/// Someone else who has the device.
#[derive(Clone, Debug)]
pub enum DiskUser {
    /// It or one of its partitions is mounted.
    Mount { node: PathBuf, path: PathBuf },
    /// It is a local disk that novanode has not set up, and fstab mounts it at this path.
    Fstab(PathBuf),
    /// Another device is built on it.
    Held { what: String, way_out: String },
    /// It is open exclusively: by a program that may soon be done, or by a mount at one of its own paths.
    Claim,
}

/// One of the volume's paths.
#[derive(Clone, Debug)]
pub struct PathFacts {
    pub target: Target,
    pub occupant: Occupant,
    /// Its line in fstab, which then does the mounting.
    pub fstab: Option<FstabSource>,
}

impl Facts {
    /// The highest device, or each member of a pending stripe.
    pub fn members(&self) -> impl Iterator<Item = &DiskFacts> {
        [&self.disk].into_iter().chain(&self.other_members)
    }

    /// The room for a filesystem, once the pending layers have taken theirs.
    pub fn capacity(&self) -> u64 {
        let header = if self.pending.contains(&Layer::Luks) { luks::HEADER } else { 0 };

        self.members().map(|disk| disk.length).sum::<u64>().saturating_sub(header)
    }

    pub fn targets(&self) -> Vec<Target> {
        self.paths.iter().map(|path| path.target.clone()).collect()
    }

    /// The paths that do not show the volume yet.
    pub fn pending_paths(&self) -> Vec<&PathFacts> {
        self.paths.iter().filter(|path| !matches!(path.occupant, Occupant::TheVolume { .. })).collect()
    }
}

impl DiskFacts {
    pub fn marker(&self) -> Option<&Marker> {
        self.marker.as_ref().ok()?.as_ref()
    }

    pub fn filesystem_uuid(&self) -> Option<&str> {
        match &self.content {
            Content::Filesystem { uuid, .. } => uuid.as_deref(),
            _ => None,
        }
    }

    /// Whether it holds the filesystem that our marker announces.
    pub fn has_our_uuid(&self) -> bool {
        self.marker().is_some_and(|marker| self.filesystem_uuid() == Some(&marker.uuid.to_string()))
    }
}
