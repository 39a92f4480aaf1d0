//! Nova's device tags: the service's first, then those that this instance saved, then the config drive's.

use crate::config::{Source, Tag};
use crate::duration::uptime;
use crate::exit::stop;
use crate::identity::{CURRENT, Identity, Search, TaggedDisk};
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::{Lock, LockName};
use crate::storage::block::VolumeId;
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use crate::text::joined;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};

const SAVED: StateFile<Tags> = StateFile::new(catalog::TAGS);
const ASKED: StateFile<Asked> = StateFile::new(catalog::TAGS_ASKED);
/// A round is one request for each IP family, so this stays under 5 requests in 10 s.
pub const SECONDS_BETWEEN_ROUNDS: f64 = 5.5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tags {
    /// None until this boot has an identity: the file may have come with an image.
    instance: Option<Uuid>,
    disks: Vec<TaggedDisk>,
}

/// In seconds of uptime.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Asked {
    at: f64,
    pub answered_at: Option<f64>,
}

impl Tags {
    pub fn load(host: &Host) -> Self {
        CURRENT
            .load(host)
            .ok()
            .flatten()
            .map(|current| Self::saved_by(host, &current.instance.uuid))
            .unwrap_or_default()
    }

    /// Also on a node that is not running.
    pub fn last_known(host: &Host) -> Self {
        crate::identity::last_known(host).map(|instance| Self::saved_by(host, &instance)).unwrap_or_default()
    }

    fn saved_by(host: &Host, instance: &Uuid) -> Self {
        let saved = SAVED.load(host).ok().flatten().filter(|saved| saved.instance.as_ref() == Some(instance));
        saved.unwrap_or_else(|| Self { instance: Some(instance.clone()), disks: Vec::new() })
    }

    /// Takes in the tags that came with an identity.
    pub fn learn(writer: &mut Writer, identity: &Identity) -> Result<Self> {
        let from_service = identity.source == Source::MetadataService;
        let mut tags = Self::saved_by(writer.host, &identity.instance.uuid);
        let (saved, new) = (
            tags.disks.clone(),
            identity.instance.disks.iter().filter(|disk| !disk.tags.is_empty()).cloned().collect(),
        );
        tags.disks = if from_service { layered(new, saved.clone()) } else { layered(saved.clone(), new) };
        if from_service && !writer.mode.is_dry_run() {
            let now = uptime();
            ASKED.save(&mut Writer::new(writer.host, RunMode::Act), &Asked { at: now, answered_at: Some(now) })?;
        }
        if tags.disks != saved {
            SAVED.save(writer, &tags)?;
        }
        Ok(tags)
    }

    /// Asks the service again, unless some process has just done so.
    pub fn refresh(host: &Host, search: &Search) -> Result<Asked> {
        let _one_at_a_time = Lock::exclusive(host, LockName::Tags)?;
        let asked = ASKED.load_if_readable(host);
        // Other readers pass over a damaged file in silence, since udev is one of them.
        if let Err(error) = SAVED.load_strictly(host) {
            log::warn!("{error:#}; going on without it");
        }
        let Some(current) = CURRENT.load(host)? else { return Ok(Asked::default()) };
        if let Some(asked) = asked.filter(|asked| (0.0..SECONDS_BETWEEN_ROUNDS).contains(&(uptime() - asked.at))) {
            return Ok(asked);
        }
        let answer = search.ask_service_once(host).filter(|instance| instance.uuid == current.instance.uuid);
        let (_lock, mut writer) = Writer::locked(host, false)?;
        match answer {
            Some(instance) => {
                drop(Self::learn(&mut writer, &Identity { instance, source: Source::MetadataService, ..current })?)
            }
            None => drop(ASKED.save(&mut writer, &Asked { at: uptime(), ..asked.unwrap_or_default() })?),
        }
        Ok(ASKED.load(host)?.unwrap_or_default())
    }

    pub fn volumes(&self) -> impl Iterator<Item = &Uuid> {
        self.disks.iter().filter_map(|disk| disk.volume.as_ref())
    }

    pub fn of(&self, id: &VolumeId) -> impl Iterator<Item = &Tag> {
        let is_it = |disk: &&TaggedDisk| disk.volume.clone().is_some_and(|volume| id.matches(&volume.into()));
        self.disks.iter().filter(is_it).flat_map(|disk| &disk.tags)
    }

    pub fn volume(&self, tag: &Tag) -> Result<Uuid> {
        let holders: Vec<&Option<Uuid>> =
            self.disks.iter().filter(|disk| disk.tags.contains(tag)).map(|disk| &disk.volume).collect();
        match holders[..] {
            [Some(volume)] => Ok(volume.clone()),
            [None] => stop!(
                Refused,
                "tag {tag} is on a local disk, which has no serial, so nothing proves which disk it is\ntag a Cinder volume instead"
            ),
            [] if self.instance.is_none() => {
                stop!(NotYet, "tag {tag} cannot be looked up until `novanode boot` has found this instance's identity")
            }
            [] => {
                let known = joined(self.disks.iter().flat_map(|disk| &disk.tags), ", ");
                stop!(
                    NotYet,
                    "no disk has the tag {tag}\nknown tags: {}",
                    if known.is_empty() { "none" } else { &known }
                )
            }
            _ => {
                let names = holders.iter().map(|volume| volume.as_ref().map_or("a local disk", Uuid::as_str));
                stop!(
                    Refused,
                    "tag {tag} is on {}; refusing to choose\nattach one of them again with another tag",
                    joined(names, " and ")
                )
            }
        }
    }
}

/// `lower` counts only for tags and volumes that `upper` says nothing of.
fn layered(mut upper: Vec<TaggedDisk>, lower: Vec<TaggedDisk>) -> Vec<TaggedDisk> {
    let kept = |mut disk: TaggedDisk| {
        disk.tags.retain(|tag| !upper.iter().any(|other| other.tags.contains(tag)));
        let is_retagged = disk.volume.is_some() && upper.iter().any(|other| other.volume == disk.volume);
        (!disk.tags.is_empty() && !is_retagged).then_some(disk)
    };
    let kept: Vec<TaggedDisk> = lower.into_iter().filter_map(kept).collect();
    upper.extend(kept);
    upper.sort_by(|a, b| (&a.tags, &a.volume).cmp(&(&b.tags, &b.volume)));
    upper
}
