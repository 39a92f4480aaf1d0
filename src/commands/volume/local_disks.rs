//! The node's local disks, each with the volume that it belongs to, for `volume list` and `doctor`.

use crate::config::{Config, Tag};
use crate::storage::select::VolumeResolver;
use crate::storage::select::local::{self, LocalDisk, Survey};
use crate::storage::status::VolumeStatus;
use crate::sys::Host;
use anyhow::Result;

/// A local disk, and what this node calls it.
pub struct NamedDisk {
    pub local: LocalDisk,
    /// The declared volume that has set it up, or has chosen it.
    pub volume: Option<String>,
    pub tag: Option<Tag>,
}

pub fn all(host: &Host, config: &Config, resolver: &VolumeResolver) -> Result<Vec<NamedDisk>> {
    let mut disks = Vec::new();

    for local in Survey::take(host, resolver)?.disks {
        let writing = local.writing.as_ref().ok();
        let tag = writing
            .and_then(|writing| local::tag_of(&resolver.tags, &local.disk.block, &writing.labels))
            .map(|(tag, _)| tag.clone());

        disks.push(NamedDisk { volume: volume_of(host, config, resolver, &local), tag, local });
    }
    Ok(disks)
}

fn volume_of(host: &Host, config: &Config, resolver: &VolumeResolver, local: &LocalDisk) -> Option<String> {
    for (name, volume) in config.volumes.iter().filter(|(_, volume)| resolver.tags.is_local(&volume.selector)) {
        let is_marked = resolver.resolve(&volume.selector).is_ok_and(|id| local.is_marked_for(&id));
        let status = VolumeStatus::load(host, name, volume);
        let mut chosen = status.iter().filter_map(VolumeStatus::disk).flat_map(|disk| disk.members());

        if is_marked || chosen.any(|member| member.block() == local.disk.block && member.is_still_there(host)) {
            return Some(name.clone());
        }
    }
    None
}
