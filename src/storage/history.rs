//! The volumes that have been mounted on this node. It can forbid a format or a mount, but never permits one.

use crate::config::Tag;
use crate::exit::stop;
use crate::identity::CURRENT;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::storage::Target;
use crate::storage::block::VolumeId;
use crate::sys::Host;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const FILE: StateFile<Ledger> = StateFile::new(catalog::MOUNT_HISTORY);

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// Each held a filesystem.
    volumes: Vec<VolumeId>,
    tags: Vec<TagUse>,
    #[serde(default)]
    places: Vec<Place>,
}

/// Which of a volume's directories was mounted at a path.
#[derive(PartialEq, Serialize, Deserialize)]
struct Place {
    volume: VolumeId,
    path: PathBuf,
    directory: PathBuf,
}

impl Place {
    fn new(volume: &VolumeId, target: &Target) -> Self {
        Self { volume: volume.clone(), path: target.path.clone(), directory: target.below(Path::new("/")) }
    }

    fn is_where(&self, other: &Self) -> bool {
        self.volume.matches(&other.volume) && self.path == other.path
    }
}

#[derive(Serialize, Deserialize)]
struct TagUse {
    /// An image's records say nothing of the tags on a server made from it.
    instance: Uuid,
    tag: Tag,
    volume: VolumeId,
}

fn this_instance(host: &Host) -> Result<Option<Uuid>> {
    Ok(CURRENT.load(host)?.map(|identity| identity.instance.uuid))
}

impl Ledger {
    pub fn load(host: &Host) -> Result<Self> {
        Ok(FILE.load(host)?.unwrap_or_default())
    }

    pub fn has_mounted(&self, id: &VolumeId) -> bool {
        self.volumes.iter().any(|mounted| mounted.matches(id))
    }

    pub fn has_shown(&self, id: &VolumeId, target: &Target) -> bool {
        self.places.iter().any(|place| place.is_where(&Place::new(id, target)))
    }

    /// Where the tag led when this node last mounted by it.
    pub fn volume_of(&self, host: &Host, tag: &Tag) -> Option<VolumeId> {
        let instance = crate::identity::last_known(host)?;
        self.tags.iter().find(|used| used.tag == *tag && used.instance == instance).map(|used| used.volume.clone())
    }

    pub fn refuse_moved_tag(host: &Host, name: &str, tag: &Tag, id: &VolumeId) -> Result<()> {
        let way_out = format!("if that is the volume you mean, run `novanode boot --accept-new-volume {name}`");
        let ledger = match Self::load(host) {
            Ok(ledger) => ledger,
            Err(error) => {
                stop!(Refused, "cannot tell whether tag {tag} has moved to volume {id}: {error:#}\n{way_out}")
            }
        };
        let instance = this_instance(host)?;
        match ledger
            .tags
            .iter()
            .find(|used| used.tag == *tag && Some(&used.instance) == instance.as_ref() && !used.volume.matches(id))
        {
            Some(used) => stop!(
                Refused,
                "refusing to mount volume {name}: tag {tag} has moved from {} to {id}\n{way_out}",
                used.volume
            ),
            None => Ok(()),
        }
    }

    /// A change from `mount` to `binds`, or of a bind's name, would show a service another directory, most likely empty.
    pub fn refuse_moved_data(host: &Host, name: &str, id: &VolumeId, targets: &[Target]) -> Result<()> {
        let Ok(ledger) = Self::load(host) else { return Ok(()) };
        for now in targets.iter().map(|target| Place::new(id, target)) {
            if let Some(before) =
                ledger.places.iter().find(|before| before.is_where(&now) && before.directory != now.directory)
            {
                stop!(
                    Refused,
                    "refusing to mount volume {name}: {} showed the volume's directory {}, and would now show {}\n\
                   move the files on the volume to match, then run `novanode boot --accept-new-volume {name}`",
                    now.path.display(),
                    before.directory.display(),
                    now.directory.display()
                );
            }
        }
        Ok(())
    }

    /// A damaged ledger is replaced only on an operator's word, since it may have been all that forbade a format.
    fn change(host: &Host, start_over: bool, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (_lock, mut writer) = Writer::locked(host, false)?;
        let (mut ledger, damage) = match Self::load(host) {
            Err(error) if start_over => (Self::default(), Some(error)),
            loaded => (loaded?, None),
        };
        change(&mut ledger)?;
        FILE.save(&mut writer, &ledger)?;
        if let Some(error) = damage {
            log::warn!("{error:#}; it was started afresh, so this node has forgotten every volume that it mounted");
        }
        Ok(())
    }

    pub fn record(host: &Host, id: &VolumeId, tag: Option<&Tag>, targets: &[Target]) -> Result<()> {
        Self::change(host, false, |ledger| {
            for place in targets.iter().map(|target| Place::new(id, target)) {
                if !ledger.places.iter().any(|known| known.is_where(&place)) {
                    ledger.places.push(place);
                }
            }
            if !ledger.has_mounted(id) {
                ledger.volumes.push(id.clone());
            }
            if let (Some(tag), Some(instance)) = (tag, this_instance(host)?) {
                let used = TagUse { instance, tag: tag.clone(), volume: id.clone() };
                match ledger.tags.iter_mut().find(|old| old.tag == *tag) {
                    Some(old) => *old = used,
                    None => ledger.tags.push(used),
                }
            }
            Ok(())
        })
    }

    pub fn forget(host: &Host, id: &VolumeId, tag: Option<&Tag>) -> Result<()> {
        Self::change(host, true, |ledger| {
            ledger.volumes.retain(|mounted| !mounted.matches(id));
            ledger.places.retain(|place| !place.volume.matches(id));
            ledger.tags.retain(|used| Some(&used.tag) != tag);
            Ok(())
        })
    }
}
