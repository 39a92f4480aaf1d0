//! Brings together what each view says of one volume.

use super::cloud::{CinderVolume, CloudVolume, NovaAttachment};
use super::cluster::Cluster;
use super::cluster::volumes::{Attachment, ClusterVolume};
use super::node::directories::Directory;
use super::node::disks::NodeDisk;
use super::node::{Declared, Storage};
use super::{View, Views};
use crate::config::Selector;
use crate::storage::block::{Holders, VolumeId};
use crate::storage::select::csi::{self, Record};
use std::collections::BTreeSet;

/// One volume, as each view has it. A part is empty if its view does not know the volume, or was not checked.
pub struct VolumeViews<'a> {
    /// The whole views, which tell those two cases apart.
    pub views: &'a Views,
    /// The longest form of its ID that any view knows.
    pub id: VolumeId,
    /// Its entry in novanode's config.
    pub declared: Option<&'a Declared>,
    /// The kubelet's record that CSI manages it.
    pub record: Option<&'a Record>,
    /// The disks that have its serial. More than one is a fault, unless they are paths of a multipath device.
    pub disks: Vec<&'a NodeDisk>,
    /// What Kubernetes says of it.
    pub cluster: Option<&'a ClusterVolume>,
    /// What Nova and Cinder say of it.
    pub cloud: Option<&'a CloudVolume>,
}

/// Whether a view has a volume attached to this node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Present,
    Absent,
    /// The view was not checked, or cannot tell.
    Unknown,
}

/// The volumes that the node, the cluster or the command line name. These are the ones to ask Cinder about.
pub fn known_ids(storage: &View<Storage>, cluster: &View<Cluster>, subject: Option<&str>) -> BTreeSet<VolumeId> {
    let mut ids = BTreeSet::new();
    if let Some(typed) = subject
        && let Ok(id) = typed.parse::<VolumeId>()
    {
        ids.insert(id);
    }

    if let Ok(storage) = storage {
        ids.extend(storage.disks.iter().filter_map(|disk| disk.id.clone()));
        ids.extend(storage.declared.iter().filter_map(|declared| declared.id.clone()));
        ids.extend(storage.records.iter().map(|record| VolumeId::from(record.id)));
    }
    if let Ok(cluster) = cluster {
        ids.extend(cluster.volumes.iter().map(|volume| volume.id.clone()));
    }
    ids
}

/// Every volume once, in the order of their IDs: those in `ids`, and those that only the cloud or the watch has seen.
pub fn join(views: &Views, mut ids: BTreeSet<VolumeId>) -> Vec<VolumeViews<'_>> {
    if let Ok(cloud) = &views.cloud {
        ids.extend(cloud.volumes.iter().map(|volume| volume.id.clone()));
    }
    if let Some(Ok(watched)) = &views.watched {
        ids.extend(watched.changes.keys().cloned());
    }

    let mut volumes = Vec::new();
    for id in &ids {
        // A disk may give only the first 20 characters of an ID that another view has whole.
        let has_longer_form = ids.iter().any(|other| other > id && other.matches(id));
        if !has_longer_form {
            volumes.push(VolumeViews::new(views, id));
        }
    }
    volumes
}

impl<'a> VolumeViews<'a> {
    /// Looks the volume up in each view.
    fn new(views: &'a Views, id: &VolumeId) -> Self {
        let mut volume =
            Self { views, id: id.clone(), declared: None, record: None, disks: Vec::new(), cluster: None, cloud: None };

        if let Ok(storage) = &views.storage {
            volume.declared = storage.declared.iter().find(|declared| declared.is_volume(id));
            volume.record = csi::find(&storage.records, id);
            volume.disks = storage.disks.iter().filter(|disk| disk.is_volume(id)).collect();
        }
        if let Ok(cluster) = &views.cluster {
            volume.cluster = cluster.volumes.iter().find(|other| other.id.matches(id));
        }
        if let Ok(cloud) = &views.cloud {
            volume.cloud = cloud.volumes.iter().find(|other| other.id.matches(id));
        }
        volume
    }

    /// Whether `typed` means this volume: as its name in the config, its PersistentVolume, its ID or `tag:NAME`.
    pub fn is_called(&self, typed: &str) -> bool {
        if self.name() == Some(typed) || self.persistent_volume() == Some(typed) {
            return true;
        }
        if let Some(tag) = typed.strip_prefix("tag:") {
            return self.has_tag(tag);
        }
        typed.parse().is_ok_and(|id| self.id.matches(&id))
    }

    /// Whether any view knows it, which is not so for every ID that is typed.
    pub fn is_known(&self) -> bool {
        let is_on_node = !self.disks.is_empty() || self.record.is_some() || !self.directories().is_empty();
        let was_watched = matches!(&self.views.watched, Some(Ok(watched)) if watched.changes.contains_key(&self.id));

        is_on_node || was_watched || self.is_wanted_here() || self.is_attached_in_nova() || self.cinder().is_some()
    }

    /// Whether it was attached with this tag, or is declared by it.
    fn has_tag(&self, tag: &str) -> bool {
        if let Ok(storage) = &self.views.storage
            && storage.tags.of(&self.id).any(|own| own.as_str() == tag)
        {
            return true;
        }
        matches!(self.declared, Some(Declared { selector: Selector::Tag(own), .. }) if own.as_str() == tag)
    }

    /// Its name in novanode's config.
    pub fn name(&self) -> Option<&str> {
        Some(&self.declared?.name)
    }

    /// The name of its PersistentVolume, from the cluster or else from the kubelet's record.
    pub fn persistent_volume(&self) -> Option<&str> {
        if let Some(in_cluster) = self.cluster
            && let Some(name) = &in_cluster.persistent_volume
        {
            return Some(name);
        }
        self.record?.persistent_volume.as_deref()
    }

    /// What a message calls it, such as "volume etcd".
    pub fn title(&self) -> String {
        match self.name().or(self.persistent_volume()) {
            Some(name) => format!("volume {name}"),
            None => format!("volume {}", self.id),
        }
    }

    /// The directories where it should be mounted.
    pub fn directories(&self) -> Vec<&Directory> {
        match &self.views.storage {
            Ok(storage) => storage.directories_of(&self.id).collect(),
            Err(_) => Vec::new(),
        }
    }

    /// Whether the node has a disk for it. That is unknown, too, while the disk that may be it gives no serial.
    pub fn on_node(&self) -> Presence {
        match &self.views.storage {
            Err(_) => Presence::Unknown,
            Ok(storage) if storage.silent_disk_for(&self.id).is_some() => Presence::Unknown,
            Ok(_) if !self.disks_that_may_be_it().is_empty() => Presence::Unknown,
            Ok(_) if self.disks.is_empty() => Presence::Absent,
            Ok(_) => Presence::Present,
        }
    }

    /// The disks that show no ID and may be this volume, if no disk shows its ID and yet it is said to be attached.
    pub fn disks_that_may_be_it(&self) -> Vec<&NodeDisk> {
        let Ok(storage) = &self.views.storage else { return Vec::new() };

        let is_said_to_be_attached = match self.in_cloud() {
            Presence::Present => true,
            Presence::Absent => false,
            Presence::Unknown => {
                self.is_listed() || self.record.is_some() || storage.tags.of(&self.id).next().is_some()
            }
        };
        if !self.disks.is_empty() || !is_said_to_be_attached {
            return Vec::new();
        }
        storage.disks.iter().filter(|disk| disk.may_be_any_volume).collect()
    }

    /// Its one disk, or the first of several that are paths of one multipath device.
    pub fn disk(&self) -> Option<&NodeDisk> {
        let are_paths = || Holders::shared_multipath(self.disks.iter().map(|disk| &disk.holders)).is_some();

        if self.disks.len() == 1 || are_paths() { self.disks.first().copied() } else { None }
    }

    /// Whether Kubernetes or novanode's config expects it on this node.
    pub fn is_wanted_here(&self) -> bool {
        self.cluster.is_some() || self.declared.is_some()
    }

    /// The pods on this node that want it, as `namespace/name`.
    pub fn pods(&self) -> &[String] {
        match self.cluster {
            Some(in_cluster) => &in_cluster.pods,
            None => &[],
        }
    }

    /// Whether the Node's status lists it as attached.
    pub fn is_listed(&self) -> bool {
        self.cluster.is_some_and(|in_cluster| in_cluster.is_listed)
    }

    /// Its VolumeAttachment for this node.
    pub fn attachment(&self) -> Option<&Attachment> {
        self.cluster?.attachment.as_ref()
    }

    /// Cinder's record of it.
    pub fn cinder(&self) -> Option<&CinderVolume> {
        self.cloud?.cinder.as_ref()
    }

    /// Whether Cinder was asked, and has no such volume.
    pub fn is_unknown_to_cinder(&self) -> bool {
        let has_cinder = self.views.cloud.as_ref().is_ok_and(|cloud| cloud.has_cinder);
        has_cinder && self.cloud.is_some_and(|in_cloud| in_cloud.cinder.is_none())
    }

    /// How Nova has attached it to this server.
    pub fn nova(&self) -> Option<&NovaAttachment> {
        self.cloud?.nova.as_ref()
    }

    /// Whether Nova lists it among this server's volumes.
    pub fn is_attached_in_nova(&self) -> bool {
        self.nova().is_some()
    }

    /// The device name that Nova reports for it.
    pub fn nova_device(&self) -> Option<&str> {
        self.nova()?.device.as_deref()
    }

    /// Whether Nova or Cinder has it on this server.
    pub fn in_cloud(&self) -> Presence {
        if self.views.cloud.is_err() {
            Presence::Unknown
        } else if self.is_attached_in_nova() || self.cinder().is_some_and(|cinder| cinder.here.is_some()) {
            Presence::Present
        } else {
            Presence::Absent
        }
    }
}
