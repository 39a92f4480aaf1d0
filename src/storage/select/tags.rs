//! Nova's device tags: the service's first, then those that this instance saved, then the config drive's.

use super::local::stamp;
use crate::config::{Selector, Source, Tag};
use crate::duration::uptime;
use crate::identity::{CURRENT, Identity, Instance, Search, TaggedCard, TaggedDisk};
use crate::reason::blocked;
use crate::sort;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::{Lock, LockName, with_files};
use crate::storage::block::VolumeId;
use crate::sys::Host;
use crate::sys::memo::Memo;
use crate::sys::write::Writer;
use crate::text::joined;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const SAVED: StateFile<Tags> = StateFile::new(catalog::TAGS);
const ASKED: StateFile<Asked> = StateFile::new(catalog::TAGS_ASKED);
/// A round is one request for each IP family, so this stays under 5 requests in 10 s.
pub const SECONDS_BETWEEN_ROUNDS: f64 = 5.5;

/// This instance's tagged disks and network cards, as far as they are known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tags {
    /// None until this boot has an identity: the file may have come with an image.
    instance: Option<Uuid>,
    disks: Arc<[TaggedDisk]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    network_cards: Vec<TaggedCard>,
}

/// What a tag is on.
#[derive(Clone, Debug, PartialEq)]
pub enum Tagged {
    Volume(Uuid),
    Local { address: Option<String> },
}

/// When the metadata service was last asked for tags, and when it last answered, in seconds of uptime.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Asked {
    at: f64,
    pub answered_at: Option<f64>,
}

impl Tags {
    /// The tags that this instance has saved. There are none until this boot has an identity.
    pub fn load(host: &Host) -> Self {
        match CURRENT.load(host) {
            Ok(Some(current)) => Self::saved_by(host, &current.instance.uuid),
            _ => Self::default(),
        }
    }

    /// The same without a look at the identity where no tags are saved. That is enough for a Cinder volume.
    pub fn load_if_any(host: &Host) -> Self {
        if SAVED.exists(host) { Self::load(host) } else { Self::default() }
    }

    /// The tags of the instance that this root disk last ran as, for a node that need not be running.
    pub fn last_known(host: &Host) -> Self {
        crate::identity::last_known(host).map(|instance| Self::saved_by(host, &instance)).unwrap_or_default()
    }

    fn saved_by(host: &Host, instance: &Uuid) -> Self {
        static PARSED: Memo<Tags> = Memo::new();

        match SAVED.load_shared(host, &PARSED, Ok) {
            Ok(Some(saved)) if saved.instance.as_ref() == Some(instance) => Self::clone(&saved),
            _ => Self { instance: Some(*instance), ..Self::default() },
        }
    }

    /// Takes in the tags that came with an identity. Callers hold the lock on our files.
    pub fn learn(writer: &mut Writer, identity: &Identity) -> Result<Self> {
        let saved = Self::saved_by(writer.host, &identity.instance.uuid);
        let tags = saved.with(&identity.instance, identity.source);

        if identity.source == Source::MetadataService {
            // With a writer of its own, since a new time is no change to report.
            let now = uptime();
            ASKED.save(&mut Writer::new(writer.host, writer.mode), &Asked { at: now, answered_at: Some(now) })?;
        }

        if tags != saved {
            SAVED.save(writer, &tags)?;
        }
        Ok(tags)
    }

    /// The tags that a mount would go by now, for a run that stores nothing.
    ///
    /// A config drive is never updated, so the service is asked too if the identity came from elsewhere.
    pub fn look_up(host: &Host, search: &Search, identity: &Identity) -> Self {
        let uuid = identity.instance.uuid;
        let tags = Self::saved_by(host, &uuid).with(&identity.instance, identity.source);
        if identity.source == Source::MetadataService {
            return tags;
        }

        match search.ask_service_once(host) {
            Some(answer) if answer.uuid == uuid => tags.with(&answer, Source::MetadataService),
            _ => tags,
        }
    }

    /// These tags and those that a source gives. The service's win over these, and any other's lose.
    fn with(&self, instance: &Instance, source: Source) -> Self {
        let given = instance.disks.iter().filter(|disk| !disk.tags.is_empty()).cloned().collect();
        let known = self.disks.to_vec();

        let disks = if source == Source::MetadataService { layered(given, known) } else { layered(known, given) };

        let (given, known) = (&instance.network_cards, &self.network_cards);
        let network_cards =
            if source == Source::MetadataService { layered_cards(given, known) } else { layered_cards(known, given) };
        Self { instance: self.instance, disks: disks.into(), network_cards }
    }

    /// Asks the service again, unless some process has just done so.
    pub fn refresh(host: &Host, search: &Search) -> Result<Asked> {
        let _one_at_a_time = Lock::exclusive(host, LockName::Tags)?;
        let asked = ASKED.load_if_readable(host);
        let Some(current) = CURRENT.load(host)? else { return Ok(Asked::default()) };
        if let Some(asked) = asked
            && (0.0..SECONDS_BETWEEN_ROUNDS).contains(&(uptime() - asked.at))
        {
            return Ok(asked);
        }

        // Other readers pass over a damaged file in silence, since udev is one of them.
        if let Err(error) = SAVED.load_strictly(host) {
            log::warn!("{error:#}; going on without it");
        }

        let answer = search.ask_service_once(host).filter(|instance| instance.uuid == current.instance.uuid);
        with_files(host, |writer| {
            if let Some(instance) = answer {
                Self::learn(writer, &Identity { instance, source: Source::MetadataService, ..current })?;
            } else {
                ASKED.save(writer, &Asked { at: uptime(), ..asked.unwrap_or_default() })?;
            }
            Ok(ASKED.load_if_readable(host).unwrap_or_default())
        })
    }

    pub fn network_cards(&self) -> &[TaggedCard] {
        &self.network_cards
    }

    /// The volumes that have a tag.
    pub fn volumes(&self) -> impl Iterator<Item = &Uuid> {
        self.disks.iter().filter_map(|disk| disk.volume.as_ref())
    }

    /// A volume's tags.
    pub fn of(&self, id: &VolumeId) -> impl Iterator<Item = &Tag> {
        let is_it = |disk: &&TaggedDisk| disk.volume.is_some_and(|volume| id.matches(&volume.into()));

        self.disks.iter().filter(is_it).flat_map(|disk| &disk.tags)
    }

    /// The tags that are each on one local disk, with the address that Nova gives for that.
    pub fn on_local_disks(&self) -> impl Iterator<Item = (&Tag, Option<&str>)> {
        let local = self.disks.iter().filter(|disk| disk.volume.is_none());
        let tags = local.flat_map(|disk| disk.tags.iter().map(|tag| (tag, disk.address.as_deref())));

        tags.filter(|(tag, _)| self.find(tag).is_ok())
    }

    /// The ID that a volume has on this instance, if it is on local disks.
    pub fn local_id(&self, selector: &Selector) -> Result<VolumeId> {
        let Some(instance) = &self.instance else {
            blocked!(
                IdentityUnknown,
                "local disks cannot be told apart until `novanode boot` has found this instance's identity"
            )
        };

        Ok(stamp::id_of(instance, selector))
    }

    /// The ID of the volume that a selector stands for.
    pub fn resolve(&self, selector: &Selector) -> Result<VolumeId> {
        match selector {
            Selector::Id(id) => Ok(id.clone()),
            Selector::Tag(tag) => match self.find(tag)? {
                Tagged::Volume(volume) => Ok(volume.into()),
                Tagged::Local { .. } => self.local_id(selector),
            },
            Selector::Local(_) => self.local_id(selector),
        }
    }

    /// Whether a selector is known to stand for local disks.
    pub fn is_local(&self, selector: &Selector) -> bool {
        match selector {
            Selector::Id(_) => false,
            Selector::Tag(tag) => matches!(self.find(tag), Ok(Tagged::Local { .. })),
            Selector::Local(_) => true,
        }
    }

    /// The one disk that has a tag.
    pub fn find(&self, tag: &Tag) -> Result<Tagged> {
        let holders: Vec<&TaggedDisk> = self.disks.iter().filter(|disk| disk.tags.contains(tag)).collect();

        match holders[..] {
            [TaggedDisk { volume: Some(volume), .. }] => Ok(Tagged::Volume(*volume)),
            [TaggedDisk { address, .. }] => Ok(Tagged::Local { address: address.clone() }),
            [] if self.instance.is_none() => {
                blocked!(
                    TagUnknown,
                    "tag {tag} cannot be looked up until `novanode boot` has found this instance's identity"
                )
            }
            [] => {
                let known = joined(self.disks.iter().flat_map(|disk| &disk.tags), ", ");
                blocked!(
                    TagUnknown,
                    "no disk has the tag {tag}\nknown tags: {}",
                    if known.is_empty() { "none" } else { &known }
                )
            }
            _ => {
                let names =
                    holders.iter().map(|disk| disk.volume.as_ref().map_or("a local disk".into(), Uuid::to_string));
                blocked!(
                    SeveralDisks,
                    "tag {tag} is on {}; refusing to choose\nattach one of them again with another tag",
                    joined(names, " and ")
                )
            }
        }
    }
}

/// Two accounts of the tags as one. `lower` counts only for the tags and volumes that `upper` says nothing of.
fn layered(upper: Vec<TaggedDisk>, lower: Vec<TaggedDisk>) -> Vec<TaggedDisk> {
    let mut disks = upper.clone();

    for mut disk in lower {
        // An earlier release saved no addresses.
        for same in disks.iter_mut().filter(|other| other.volume.is_none() && other.tags == disk.tags) {
            same.address = same.address.take().or(disk.address.clone());
        }

        disk.tags.retain(|tag| !upper.iter().any(|other| other.tags.contains(tag)));
        let is_retagged = disk.volume.is_some() && upper.iter().any(|other| other.volume == disk.volume);
        if !disk.tags.is_empty() && !is_retagged {
            disks.push(disk);
        }
    }

    sort::sort_by(&mut disks, |a, b| (&a.tags, &a.volume).cmp(&(&b.tags, &b.volume)));
    disks
}

/// The same for network cards.
fn layered_cards(upper: &[TaggedCard], lower: &[TaggedCard]) -> Vec<TaggedCard> {
    let is_overruled = |card: &TaggedCard| {
        upper.iter().any(|other| other.mac == card.mac || other.tags.iter().any(|tag| card.tags.contains(tag)))
    };

    let mut cards = upper.to_vec();
    cards.extend(lower.iter().filter(|card| !is_overruled(card)).cloned());
    sort::sort_by(&mut cards, |a, b| a.mac.cmp(&b.mac));
    cards
}
