//! What has been mounted on this node, and where. It can forbid a format or a mount, but never permits one.

use super::block::VolumeId;
use super::mount::Target;
use super::select::local::stamp;
use crate::config::{Selector, Tag, Volume};
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::with_files;
use crate::sys::Host;
use crate::sys::memo::Memo;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const FILE: StateFile<MountHistory> = StateFile::new(catalog::MOUNT_HISTORY);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MountHistory {
    /// The volumes that have held a filesystem.
    volumes: Vec<VolumeId>,
    tags: Vec<TagUse>,
    #[serde(default)]
    places: Vec<Place>,
    #[serde(default)]
    filesystems: Vec<KnownFilesystem>,
    /// The file was once found damaged, so a volume that is not in it may still have been here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_incomplete: bool,
}

/// Which of a volume's directories was mounted at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    volume: VolumeId,
    path: PathBuf,
    directory: PathBuf,
    /// The instance whose local disks the volume was on. None for a Cinder volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    local_to: Option<Uuid>,
}

/// Which volume a tag led to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct TagUse {
    /// An image's records say nothing of the tags on a server made from it.
    instance: Uuid,
    tag: Tag,
    volume: VolumeId,
}

/// Which filesystem a volume held. A snapshot's revert keeps the UUID, and a new mkfs does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KnownFilesystem {
    volume: VolumeId,
    partition: Option<u32>,
    uuid: String,
}

/// One mount to remember.
pub struct Mounted {
    pub volume: VolumeId,
    pub partition: Option<u32>,
    pub filesystem_uuid: Option<String>,
    /// The tag that led to it, on this instance.
    pub tag: Option<(Tag, Uuid)>,
    pub targets: Vec<Target>,
    /// This instance, if the volume is on its local disks.
    pub local_to: Option<Uuid>,
}

impl Mounted {
    /// The mount of a volume that is not declared.
    pub fn undeclared(volume: VolumeId) -> Self {
        Self { volume, partition: None, filesystem_uuid: None, tag: None, targets: Vec::new(), local_to: None }
    }

    /// The mount of a declared volume, whose filesystem has not been read.
    pub fn declared(volume: &Volume, id: VolumeId, instance: Option<Uuid>, targets: Vec<Target>) -> Self {
        let tag = match (&volume.selector, instance) {
            (Selector::Tag(tag), Some(instance)) => Some((tag.clone(), instance)),
            _ => None,
        };

        let is_by_id = matches!(volume.selector, Selector::Id(_));
        let local_to = instance.filter(|instance| !is_by_id && stamp::id_of(instance, &volume.selector) == id);

        Self { volume: id, partition: volume.partition, filesystem_uuid: None, tag, targets, local_to }
    }
}

impl MountHistory {
    pub fn load(host: &Host) -> Result<Arc<Self>> {
        static PARSED: Memo<MountHistory> = Memo::new();

        Ok(FILE.load_shared(host, &PARSED, Ok)?.unwrap_or_default())
    }

    pub fn has_mounted(&self, id: &VolumeId) -> bool {
        self.volumes.iter().any(|mounted| mounted.matches(id))
    }

    /// Why the history cannot vouch that a volume which it does not list is new, if it cannot.
    pub fn gap(&self) -> Option<String> {
        if !self.is_incomplete {
            return None;
        }
        Some(format!("{} was damaged, and lists only what was mounted since", FILE.path()))
    }

    /// The directory of the volume that `path` showed.
    pub fn directory_at(&self, id: &VolumeId, path: &Path) -> Option<&Path> {
        let place = self.places.iter().find(|place| place.volume.matches(id) && place.path == path)?;

        Some(&place.directory)
    }

    /// A target that would show another of the volume's directories than last time, with that directory.
    pub fn changed_directory<'a>(&'a self, id: &VolumeId, targets: &'a [Target]) -> Option<(&'a Target, &'a Path)> {
        for target in targets {
            if let Some(before) = self.directory_at(id, &target.path)
                && before != target.directory()
            {
                return Some((target, before));
            }
        }
        None
    }

    /// A warning for each path that showed another volume and never this one, since that data is left behind.
    pub fn warn_of_other_data(&self, id: &VolumeId, targets: &[Target]) -> Vec<String> {
        let mut warnings = Vec::new();

        for Target { path, .. } in targets {
            if self.directory_at(id, path).is_none()
                && let Some(earlier) = self.places.iter().rfind(|place| place.path == *path)
            {
                warnings.push(format!(
                    "{} held the data of volume {}, and none of that is moved to volume {id}",
                    path.display(),
                    earlier.volume
                ));
            }
        }
        warnings
    }

    /// Whether one of these paths has shown a volume on this instance's local disks.
    pub fn had_local_volume_at(&self, targets: &[Target], instance: &Uuid) -> bool {
        let mut local = self.places.iter().filter(|place| place.local_to.as_ref() == Some(instance));

        local.any(|place| targets.iter().any(|target| target.path == place.path))
    }

    pub fn filesystem_uuid(&self, id: &VolumeId, partition: Option<u32>) -> Option<&str> {
        let known = self.filesystems.iter().find(|known| known.volume.matches(id) && known.partition == partition)?;

        Some(&known.uuid)
    }

    /// Where the tag led when this instance last mounted by it.
    pub fn volume_of(&self, tag: &Tag, instance: &Uuid) -> Option<&VolumeId> {
        let used = self.tags.iter().find(|used| used.tag == *tag && used.instance == *instance)?;

        Some(&used.volume)
    }

    /// Adds a mount to the stored history. A damaged one is left as it is, since it may be all that forbids a format.
    pub fn remember(host: &Host, mounted: &Mounted) -> Result<()> {
        with_files(host, |writer| {
            let stored = Self::load(host)?;
            let mut history = Self::clone(&stored);
            history.add(mounted);

            if history != *stored {
                FILE.save(writer, &history)?;
            }
            Ok(())
        })
    }

    /// Replaces what is known of this one volume, on an operator's word. Returns a warning if the file was damaged.
    pub fn accept(host: &Host, mounted: &Mounted) -> Result<Option<String>> {
        with_files(host, |writer| {
            let (mut history, warning) = match Self::load(host) {
                Ok(history) => (Arc::unwrap_or_clone(history), None),
                Err(error) => {
                    let warning = format!(
                        "{error:#}; it was started afresh\n\
                         a volume that is not mounted now may have held data, so it needs --accept-new-volume once, \
                         before it is formatted or mounted by its tag"
                    );
                    (Self { is_incomplete: true, ..Self::default() }, Some(warning))
                }
            };

            history.places.retain(|place| !place.volume.matches(&mounted.volume));
            history.filesystems.retain(|known| !known.volume.matches(&mounted.volume));
            history.add(mounted);

            FILE.save(writer, &history)?;
            Ok(warning)
        })
    }

    fn add(&mut self, Mounted { volume, partition, filesystem_uuid, tag, targets, local_to }: &Mounted) {
        if !self.has_mounted(volume) {
            self.volumes.push(volume.clone());
        }

        for target in targets {
            if self.directory_at(volume, &target.path).is_none() {
                self.places.push(Place {
                    volume: volume.clone(),
                    path: target.path.clone(),
                    directory: target.directory(),
                    local_to: *local_to,
                });
            }
        }

        // It differs from the one on record only for a disposable volume, since the plan refuses any other.
        if let Some(uuid) = filesystem_uuid
            && self.filesystem_uuid(volume, *partition) != Some(uuid)
        {
            self.filesystems.retain(|known| !known.volume.matches(volume) || known.partition != *partition);
            self.filesystems.push(KnownFilesystem {
                volume: volume.clone(),
                partition: *partition,
                uuid: uuid.clone(),
            });
        }

        if let Some((tag, instance)) = tag {
            let used = TagUse { instance: *instance, tag: tag.clone(), volume: volume.clone() };
            match self.tags.iter_mut().find(|old| old.tag == *tag) {
                Some(old) => *old = used,
                None => self.tags.push(used),
            }
        }
    }
}
