//! Local disks: the flavor's ephemeral ones, passthrough and bare metal. They have no serial that Nova knows.
//!
//! `survey` reads them, `choose` says which are a volume's, and `stamp` is how they are known again.

mod choose;
pub mod stamp;
mod survey;

pub use survey::{LocalDisk, Role, Survey};

use super::tags::{Tagged, Tags};
use super::{Base, VolumeResolver};
use crate::config::{Selector, Tag, Volume, Volumes};
use crate::storage::block::Block;
use crate::storage::block::probe::Labels;
use crate::sys::Host;
use anyhow::{Context, Result};
use choose::{Choice, Wants, Wish};

/// The local disks of one volume. `declared` has the volumes that may claim some of them.
pub fn locate(host: &Host, resolver: &VolumeResolver, declared: &Volumes, name: &str, volume: &Volume) -> Result<Base> {
    let wish = wish_of(&resolver.tags, name, volume)?.context("it is not on local disks")?;

    let mut rivals = Vec::new();
    for (other_name, other) in declared.iter().filter(|(other_name, _)| *other_name != name) {
        rivals.extend(wish_of(&resolver.tags, other_name, other)?);
    }

    Ok(Choice { survey: &Survey::take(host, resolver)?, wish: &wish, rivals: &rivals }.make()?)
}

/// None for a Cinder volume.
fn wish_of(tags: &Tags, name: &str, volume: &Volume) -> Result<Option<Wish>> {
    let wants = match &volume.selector {
        Selector::Id(_) => return Ok(None),
        Selector::Local(kind) => Wants::Kind(kind.clone()),
        Selector::Tag(tag) => match tags.find(tag) {
            Ok(Tagged::Volume(_)) => return Ok(None),
            Ok(Tagged::Local { address }) => Wants::Tagged { tag: tag.clone(), address },
            Err(_) => Wants::UnknownTag(tag.clone()),
        },
    };

    Ok(Some(Wish { name: name.into(), id: tags.local_id(&volume.selector)?, wants, may_stripe: volume.stripe }))
}

/// What shows that a local disk has a tag.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// novanode set it up by that tag.
    Stamp,
    /// It is where Nova once put that tag's disk, and has Nova's label.
    Address,
}

/// The tag of a local disk that has these labels.
pub fn tag_of<'a>(tags: &'a Tags, disk: &Block, labels: &Labels) -> Option<(&'a Tag, Evidence)> {
    let mut at_its_address = None;

    for (tag, address) in tags.on_local_disks() {
        if stamp::is_on(labels.uuid.as_deref(), &tags.local_id(&Selector::Tag(tag.clone())).ok()?) {
            return Some((tag, Evidence::Stamp));
        }
        if labels.is_novas() && address.is_some() && address == disk.pci_address() {
            at_its_address = Some((tag, Evidence::Address));
        }
    }
    at_its_address
}
