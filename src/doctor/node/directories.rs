//! The directories where a volume should be mounted, and what is really there.
//!
//! CSI mounts a volume twice: it *stages* it once for the node, and *publishes* that with a bind mount to each pod.

use super::disks::NodeDisk;
use super::{Declared, or_note_gap};
use crate::config::Config;
use crate::storage::block::VolumeId;
use crate::storage::mount::Target;
use crate::storage::select::csi::Record;
use crate::sys::mounts::Mounts;
use crate::sys::{Host, unless_missing};
use std::io;
use std::path::{Path, PathBuf};

/// The kubelet's name for the directory where a volume is staged.
const STAGING: &str = "globalmount";
/// The kubelet's name for the directory where a pod gets a volume.
const PUBLISHED: &str = "mount";
/// The kubelet's name for the directory that holds its records of raw block volumes.
const RAW_BLOCK: &str = "volumeDevices";

/// Where a kubelet from before CSI mounts a `cinder:` volume, below its own directory and under the volume's ID.
const IN_TREE_MOUNTS: &str = "plugins/kubernetes.io/cinder/mounts";

/// A path where a volume should be mounted.
pub struct Place {
    pub path: PathBuf,
    /// The volume that belongs there. None for a declared one whose tag leads nowhere.
    pub volume: Option<VolumeId>,
    /// The config's name for the volume. None for one of CSI's.
    pub declared_as: Option<String>,
}

/// A place, and what was found there.
pub struct Directory {
    pub place: Place,
    pub content: Content,
}

/// What is at a place.
#[derive(Debug, PartialEq)]
pub enum Content {
    /// There is no such directory.
    Absent,
    /// It is no mount point, and is empty.
    Empty,
    /// It is no mount point, and holds an entry of this name, perhaps among others.
    Files(String),
    /// It is a bind of a staging directory that had nothing mounted on it.
    BindOfPlainDirectory,
    /// It is a mount of this disk, directly or through a holder. None if it is of no disk, as with NFS.
    Mounted(Option<PathBuf>),
    /// It is no mount point, and could not be listed.
    Unreadable,
}

impl Directory {
    /// Looks at what is at a place.
    pub fn observe(host: &Host, place: Place, mounts: &Mounts, disks: &[NodeDisk], gaps: &mut Vec<String>) -> Self {
        let content = match mounts.at(&place.path) {
            Some(mount) if mount.root.ends_with(STAGING) => Content::BindOfPlainDirectory,
            Some(mount) => {
                // An array or a volume group lies on several disks, and it is enough that one is the volume.
                let below = disks.iter().filter(|disk| disk.mounts.contains(mount));
                let disk = below.max_by_key(|disk| place.volume.as_ref().is_some_and(|id| disk.is_volume(id)));
                Content::Mounted(disk.map(|disk| disk.device.clone()))
            }
            None => or_note_gap(plain_content(&host.path(&place.path)), gaps).unwrap_or(Content::Unreadable),
        };
        Self { place, content }
    }

    /// Whether there is nothing at all there: no mount, and no file.
    pub fn is_bare(&self) -> bool {
        matches!(self.content, Content::Absent | Content::Empty)
    }
}

/// What is in a directory that is no mount point. One entry is enough, and there may be millions.
fn plain_content(path: &Path) -> io::Result<Content> {
    let Some(mut entries) = unless_missing(fs_err::read_dir(path))? else {
        return Ok(Content::Absent);
    };

    match entries.next() {
        Some(entry) => Ok(Content::Files(entry?.file_name().to_string_lossy().into_owned())),
        None => Ok(Content::Empty),
    }
}

/// The places where CSI stages or publishes the volumes in the kubelet's records. A raw block volume has none.
pub fn places_of_csi(host: &Host, records: &[Record]) -> Vec<Place> {
    let mut places = Vec::new();
    for record in records {
        if record.dir.iter().any(|part| part == RAW_BLOCK) {
            continue;
        }

        let published = record.dir.join(PUBLISHED);
        let path = if is_of_pod(&published) { published } else { record.dir.join(STAGING) };
        places.push(Place { path: host.resolve(path), volume: Some(record.id.into()), declared_as: None });
    }
    places
}

/// The places of old `cinder:` volumes. No kubelet since 1.26 mounts there, so one that was made by hand to get a pod
/// started takes the pod's data.
pub fn places_from_before_csi(host: &Host, kubelet_dirs: &[PathBuf], gaps: &mut Vec<String>) -> Vec<Place> {
    let mut places = Vec::new();
    for dir in kubelet_dirs.iter().map(|dir| dir.join(IN_TREE_MOUNTS)) {
        for name in or_note_gap(host.list(&dir), gaps).unwrap_or_default() {
            if let Ok(id) = name.parse() {
                places.push(Place { path: host.resolve(dir.join(name)), volume: Some(id), declared_as: None });
            }
        }
    }
    places
}

/// The places where novanode mounts the volumes in its config.
pub fn places_of_config(host: &Host, config: &Config, declared: &[Declared]) -> Vec<Place> {
    let mut places = Vec::new();
    for Declared { name, id, .. } in declared {
        for target in Target::all(host, &config.volumes[name]) {
            places.push(Place { path: target.path, volume: id.clone(), declared_as: Some(name.clone()) });
        }
    }
    places
}

/// Whether this is where CSI publishes a volume to a pod: `.../kubernetes.io~csi/NAME/mount`.
pub fn is_of_pod(path: &Path) -> bool {
    path.ancestors().nth(2).is_some_and(|dir| dir.ends_with("kubernetes.io~csi"))
}

/// Whether this is where CSI stages a volume for the node.
pub fn is_staging(path: &Path) -> bool {
    path.ends_with(STAGING)
}

/// The raw block volumes that a pod has been given.
///
/// The kubelet writes its record before it tries, so only a bind at `volumeDevices/publish/NAME/POD` tells.
pub fn mapped_volumes(host: &Host, records: &[Record], mounts: &Mounts) -> Vec<VolumeId> {
    let mut mapped = Vec::new();
    for record in records {
        let Some(published) = raw_block_publish_dir(record) else {
            continue;
        };

        let published = host.resolve(published);
        if mounts.iter().any(|mount| mount.target.starts_with(&published)) {
            mapped.push(record.id.into());
        }
    }
    mapped
}

/// `volumeDevices/publish/NAME` for a record in `volumeDevices/NAME/data`. None for any other record.
fn raw_block_publish_dir(record: &Record) -> Option<PathBuf> {
    let of_volume = record.dir.parent()?;
    let of_all_volumes = of_volume.parent()?;
    if !of_all_volumes.ends_with(RAW_BLOCK) {
        return None;
    }
    Some(of_all_volumes.join("publish").join(of_volume.file_name()?))
}
