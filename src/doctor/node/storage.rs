//! The part of the node's view that has to ask disks and filesystems.

use super::directories::{self, Content, Directory};
use super::disks::{self, NodeDisk};
use super::links::{self, Link};
use crate::commands::volume::local_disks::{self, NamedDisk};
use crate::config::{Config, Growth, Selector};
use crate::identity::current_instance;
use crate::reason::Obstacle;
use crate::storage::block::VolumeId;
use crate::storage::fs::health;
use crate::storage::history::MountHistory;
use crate::storage::select::tags::Tags;
use crate::storage::select::{VolumeResolver, csi};
use crate::storage::status::Assessment;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The node's disks, and everything that leads to them.
pub struct Storage {
    pub disks: Vec<NodeDisk>,
    /// Those of them that are provably no Cinder volume, with what they hold.
    pub local: Vec<NamedDisk>,
    pub links: Vec<Link>,
    /// The kubelet's records of the volumes that CSI manages.
    pub records: Vec<csi::Record>,
    /// The raw block volumes that a pod has been given.
    pub mapped: Vec<VolumeId>,
    /// The volumes in novanode's config.
    pub declared: Vec<Declared>,
    /// The tags that volumes were attached with.
    pub tags: Tags,
    /// Every directory where a volume should be mounted, by CSI or by novanode.
    pub directories: Vec<Directory>,
    /// What could not be looked at.
    pub gaps: Vec<String>,
}

/// A volume in novanode's config.
pub struct Declared {
    pub name: String,
    pub selector: Selector,
    /// The volume that the selector picks. None while its tag leads nowhere, and on local disks.
    pub id: Option<VolumeId>,
    /// The volume that its tag led to when it was last mounted, if the tag has moved to another since.
    pub moved_from: Option<VolumeId>,
    pub is_local: bool,
    pub growth: Growth,
    /// Why it cannot be used, if it cannot.
    pub obstacle: Option<Obstacle>,
    /// What it has run out of, if it is mounted and full.
    pub shortage: Option<String>,
}

impl Declared {
    /// Every volume in the config. This is the only place where doctor reads a volume's status.
    fn observe_all(host: &Host, config: &Config, resolver: &VolumeResolver, mounts: &Mounts) -> Vec<Self> {
        let mut all = Vec::new();
        for (name, volume) in &config.volumes {
            let obstacle = Assessment::of(host, mounts, name, volume).obstacle().cloned();
            let shortage = match (&obstacle, volume.paths().next()) {
                (None, Some(path)) => health::shortage(host, path),
                _ => None,
            };

            let is_local = resolver.tags.is_local(&volume.selector);
            let id = if is_local { None } else { resolver.resolve(&volume.selector).ok() };
            let earlier = last_mounted_by_tag(host, &volume.selector);

            all.push(Self {
                name: name.clone(),
                selector: volume.selector.clone(),
                moved_from: earlier.filter(|earlier| id.as_ref().is_some_and(|id| !id.matches(earlier))),
                id,
                is_local,
                growth: volume.grow,
                obstacle,
                shortage,
            });
        }
        all
    }

    /// Whether it is this volume.
    pub fn is_volume(&self, id: &VolumeId) -> bool {
        self.id.as_ref().is_some_and(|own| own.matches(id))
    }
}

/// The volume that this instance last mounted by the tag in `selector`. A damaged history is reported elsewhere.
fn last_mounted_by_tag(host: &Host, selector: &Selector) -> Option<VolumeId> {
    let Selector::Tag(tag) = selector else { return None };
    let instance = current_instance(host)?;

    MountHistory::load(host).ok()?.volume_of(tag, &instance).cloned()
}

impl Storage {
    /// Reads it all. This blocks for as long as a disk is stuck.
    pub(super) fn observe(host: &Host, config: &Config, kubelet_root_dirs: &[PathBuf]) -> Result<Self> {
        let resolver = VolumeResolver::gather(host, Some(config));
        let mounts = Mounts::read(host)?;
        let mut gaps = Vec::new();

        let declared = Declared::observe_all(host, config, &resolver, &mounts);
        let disks = disks::read_all(host, &resolver, &mounts, &mut gaps)?;
        let local = local_disks::all(host, config, &resolver)?;
        let records = csi::survey(host, kubelet_root_dirs, &mut gaps);

        let mut places = directories::places_of_csi(host, &records);
        let kubelet_dirs = csi::kubelet_dirs(host, kubelet_root_dirs);
        places.extend(directories::places_from_before_csi(host, &kubelet_dirs, &mut gaps));
        places.extend(directories::places_of_config(host, config, &declared));
        let mut directories = Vec::new();
        for place in places {
            directories.push(Directory::observe(host, place, &mounts, &disks, &mut gaps));
        }

        let links = links::read_all(host, &resolver)?;
        let mapped = directories::mapped_volumes(host, &records, &mounts);
        Ok(Self { disks, local, links, records, mapped, declared, tags: resolver.tags, directories, gaps })
    }

    /// The directories where this volume should be mounted.
    pub fn directories_of(&self, id: &VolumeId) -> impl Iterator<Item = &Directory> {
        self.directories.iter().filter(|dir| dir.place.volume.as_ref().is_some_and(|own| own.matches(id)))
    }

    /// The disk whose device node is `device`.
    pub fn disk_at(&self, device: &Path) -> Option<&NodeDisk> {
        self.disks.iter().find(|disk| disk.device == device)
    }

    /// What is known of a disk as a local one.
    pub fn as_local(&self, disk: &NodeDisk) -> Option<&NamedDisk> {
        self.local.iter().find(|named| named.local.disk.block.node() == disk.device)
    }

    /// Whether some disk has this volume's serial.
    pub fn has_disk_for(&self, id: &VolumeId) -> bool {
        self.disks.iter().any(|disk| disk.is_volume(id))
    }

    /// Whether this is a raw block volume that a pod has been given.
    pub fn is_mapped(&self, id: &VolumeId) -> bool {
        self.mapped.iter().any(|mapped| mapped.matches(id))
    }

    /// A disk in use that gives no serial just now, and may well be this volume, which no other disk is.
    pub fn silent_disk_for(&self, id: &VolumeId) -> Option<&NodeDisk> {
        if self.has_disk_for(id) {
            return None;
        }

        for disk in &self.disks {
            let is_silent = disk.serial.text.is_empty() && disk.id.is_none();
            if !is_silent || !disk.is_in_use() {
                continue;
            }

            // virtio shows a failed request as an empty serial, so a mount in the volume's place is the only sign.
            if self.is_mounted_in_place_of(disk, id) {
                return Some(disk);
            }
            if disk.is_serial_unreadable && self.is_linked_as(disk, id) {
                return Some(disk);
            }
        }
        None
    }

    /// Whether `disk`, which is not the root disk, is mounted where this volume should be.
    fn is_mounted_in_place_of(&self, disk: &NodeDisk, id: &VolumeId) -> bool {
        let is_root_disk = disk.mounts.iter().any(|mount| mount.target == Path::new("/"));
        let showing_it = Content::Mounted(Some(disk.device.clone()));
        !is_root_disk && self.directories_of(id).any(|dir| dir.content == showing_it)
    }

    /// Whether a link that is named after this volume leads to `disk`.
    fn is_linked_as(&self, disk: &NodeDisk, id: &VolumeId) -> bool {
        self.links.iter().any(|link| link.claim.matches(id) && disk.nodes.contains(&link.target))
    }

    /// A gap for each disk that [`Self::silent_disk_for`] gives for some volume.
    pub fn silent_disk_gaps(&self) -> Vec<String> {
        let with_directory = self.directories.iter().filter_map(|dir| dir.place.volume.as_ref());
        let with_link = self.links.iter().map(|link| &link.claim);

        let mut devices = BTreeSet::new();
        for id in with_directory.chain(with_link) {
            if let Some(disk) = self.silent_disk_for(id) {
                devices.insert(&disk.device);
            }
        }

        let mut gaps = Vec::new();
        for device in devices {
            gaps.push(format!("which volume {} is: it is in use, and its serial could not be read", device.display()));
        }
        gaps
    }
}
