//! How novanode knows a local disk again: by the UUID that it gave the filesystem, container or array on it.
//!
//! A volume on local disks has an ID of 20 characters, which is worked out from the instance and the selector. Each
//! such UUID starts with that ID, and ends at random. Nothing on the root disk is needed to recognise it, and a disk
//! that another server left behind has another.

use crate::config::{LocalKind, Selector};
use crate::storage::block::VolumeId;
use crate::storage::select::Base;
use crate::uuid::Uuid;
use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};

/// The ID of the local volume that a selector names on this instance. It is on people's disks, so it must never change.
pub fn id_of(instance: &Uuid, selector: &Selector) -> VolumeId {
    let name = match selector {
        Selector::Id(id) => return id.clone(),
        Selector::Tag(tag) => format!("tag {tag}"),
        Selector::Local(LocalKind::Ephemeral) => "ephemeral".into(),
        Selector::Local(LocalKind::Model(pattern)) => format!("model {pattern}"),
    };
    let digest = digest(&SHA256, format!("novanode local volume, version 1\n{instance}\n{name}").as_bytes());

    let mut bytes = [0; 16];
    bytes.copy_from_slice(&digest.as_ref()[..16]);
    // Version 8 is for UUIDs of one's own making, so no ID of Cinder's starts like this.
    VolumeId::from(Uuid::from_bytes(*uuid::Builder::from_custom_bytes(bytes).as_uuid().as_bytes())).shortened()
}

/// Whether a UUID on a disk is one that novanode gave to this volume.
pub fn is_on(uuid: Option<&str>, id: &VolumeId) -> bool {
    uuid.is_some_and(|uuid| uuid.starts_with(id.short()))
}

/// A UUID for a new filesystem, container or array on these disks.
pub fn new_uuid(base: &Base) -> Result<Uuid> {
    let random = Uuid::random()?;
    if !base.is_local() {
        return Ok(random);
    }

    let start = base.id.short();
    Uuid::parse(&format!("{start}{}", &random.to_string()[start.len()..])).context("a volume's ID starts a UUID")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ids_on_disks_that_are_in_use_stay_as_they_are() {
        let instance = Uuid::parse("8a6f1c3e-52b7-4d09-b1e4-7c9d0f2a6b35").unwrap();
        let selectors = [
            Selector::Tag("etcd".parse().unwrap()),
            Selector::Local(LocalKind::Ephemeral),
            Selector::Local(LocalKind::Model("SAMSUNG MZ*".into())),
        ];

        assert_eq!(
            selectors.map(|selector| id_of(&instance, &selector).to_string()),
            ["adaedac5-25dd-8971-8", "1ae73812-3732-85c7-8", "8df2ffbe-280f-8147-8"]
        );
    }
}
