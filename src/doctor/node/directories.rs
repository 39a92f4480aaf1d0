//! The directories where a volume should be mounted, and what is really there.

use super::disks::LocalDisk;
use super::{Declared, or_gap};
use crate::config::Config;
use crate::storage::Target;
use crate::storage::block::VolumeId;
use crate::storage::select::csi::Record;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::unless_missing;
use std::path::{Path, PathBuf};

/// What the kubelet calls the directory where a volume is staged, and the one where a pod gets it.
const STAGING: &str = "globalmount";
const PUBLISHED: &str = "mount";

pub struct Place {
    pub path: PathBuf,
    pub volume: Option<VolumeId>,
    /// The config's name for the volume. None for one of CSI's.
    pub declared_as: Option<String>,
}

pub struct Directory {
    pub place: Place,
    pub content: Content,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Absent,
    Empty,
    /// It is no mount point, and holds this among others.
    Files(String),
    /// A bind of a staging directory that had nothing mounted on it.
    BindOfPlainDirectory,
    /// With the disk, unless that is hidden behind device-mapper or the like.
    Mounted(Option<PathBuf>),
    Unreadable,
}

pub fn of_csi(host: &Host, records: &[Record]) -> impl Iterator<Item = Place> {
    let is_raw_block = |record: &Record| record.dir.iter().any(|part| part == "volumeDevices");
    records.iter().filter(move |record| !is_raw_block(record)).map(|record| {
        let published = record.dir.join(PUBLISHED);
        let path = host.resolve(if is_of_pod(&published) { published } else { record.dir.join(STAGING) });
        Place { path, volume: Some(record.id.clone().into()), declared_as: None }
    })
}

/// Whether this is where CSI publishes a volume to a pod.
pub fn is_of_pod(path: &Path) -> bool {
    path.ancestors().nth(2).is_some_and(|dir| dir.ends_with("kubernetes.io~csi"))
}

/// The kubelet writes `volumeDevices/NAME/data` before it tries, so only a bind at `volumeDevices/publish/NAME/POD` tells.
pub fn mapped(host: &Host, records: &[Record], mounts: &Mounts) -> Vec<VolumeId> {
    let id_if_mapped = |record: &Record| {
        let own = record.dir.parent()?;
        let all = own.parent().filter(|dir| dir.ends_with("volumeDevices"))?;
        let published = host.resolve(all.join("publish").join(own.file_name()?));
        mounts.iter().any(|mount| mount.target.starts_with(&published)).then(|| record.id.clone().into())
    };
    records.iter().filter_map(id_if_mapped).collect()
}

pub fn of_config(host: &Host, config: &Config, declared: &[Declared]) -> impl Iterator<Item = Place> {
    declared.iter().flat_map(|Declared { name, id, .. }| {
        let place = |target: Target| Place { path: target.path, volume: id.clone(), declared_as: Some(name.clone()) };
        Target::all(host, &config.volumes[name]).into_iter().map(place)
    })
}

impl Place {
    pub fn observe(self, host: &Host, mounts: &Mounts, disks: &[LocalDisk], gaps: &mut Vec<String>) -> Directory {
        let content = match mounts.at(&self.path) {
            Some(mount) if mount.root.ends_with(STAGING) => Content::BindOfPlainDirectory,
            Some(mount) => {
                Content::Mounted(disks.iter().find(|disk| disk.mounts.contains(mount)).map(|disk| disk.device.clone()))
            }
            None => or_gap(plain_content(&host.path(&self.path)), gaps).unwrap_or(Content::Unreadable),
        };
        Directory { place: self, content }
    }
}

/// One entry is enough, and there may be millions.
fn plain_content(path: &Path) -> std::io::Result<Content> {
    let Some(mut entries) = unless_missing(fs_err::read_dir(path))? else { return Ok(Content::Absent) };
    let first = entries.next().transpose()?;
    Ok(first.map_or(Content::Empty, |entry| Content::Files(entry.file_name().to_string_lossy().into_owned())))
}
