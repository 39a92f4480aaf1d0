//! Whole volume IDs, for the buses that show only part of one.

use super::{Serial, VolumeId};
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};

const FILE: StateFile<KnownIds> = StateFile::new(catalog::VOLUME_IDS);
/// CSI volumes come and go for years, and udev reads this file on every event.
const MOST_KEPT: usize = 1024;

/// Who gave an ID, from the most likely to have mistyped it to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Witness {
    CommandLine,
    Config,
    Cloud,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub id: Uuid,
    pub from: Witness,
}

impl Claim {
    fn rivals(&self, other: &Self) -> bool {
        VolumeId::short_of(&self.id) == VolumeId::short_of(&other.id)
    }
}

/// Oldest first. No two start with the same 20 characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownIds {
    volumes: Vec<Claim>,
}

impl KnownIds {
    /// All of it can be learned again, so a damaged file counts as an empty one.
    pub fn load(host: &Host) -> Self {
        FILE.load(host).inspect_err(|error| log::debug!("{error:#}")).ok().flatten().unwrap_or_default()
    }

    pub fn save(&self, writer: &mut Writer) -> Result<bool> {
        FILE.save(writer, self)
    }

    /// The claim that starts as `id` does.
    pub fn starting_as(&self, id: &VolumeId) -> Option<&Claim> {
        self.volumes.iter().find(|claim| VolumeId::short_of(&claim.id) == id.short())
    }

    /// As much of a disk's volume ID as is known. None if it is not a volume.
    pub fn identify(&self, serial: &Serial) -> Option<VolumeId> {
        match &serial.id {
            Some(id) if id.full().is_some() => Some(id.clone()),
            Some(id) => Some(self.starting_as(id).map_or_else(|| id.clone(), |claim| claim.id.clone().into())),
            None => serial.wwn.clone().filter(|wwn| self.volumes.iter().any(|claim| claim.id == *wwn)).map(Into::into),
        }
    }

    /// A claim replaces an older one from an equal or lesser witness. Equals that disagree now settle nothing.
    pub fn learn(&mut self, claims: &[Claim]) {
        for claim in claims {
            if claims.iter().any(|other| other.rivals(claim) && other.id != claim.id && other.from >= claim.from) {
                continue;
            }
            match self.volumes.iter_mut().find(|known| known.rivals(claim)) {
                Some(known) if claim.from >= known.from => *known = claim.clone(),
                Some(_) => {}
                None => self.volumes.push(claim.clone()),
            }
        }
    }

    pub fn forget_oldest(&mut self, still_wanted: impl Fn(&Uuid) -> bool) {
        let mut excess = self.volumes.len().saturating_sub(MOST_KEPT);
        self.volumes.retain(|claim| {
            let goes = excess > 0 && !still_wanted(&claim.id);
            excess -= usize::from(goes);
            !goes
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_unwanted_ids_make_room() {
        let id = |number: usize| Uuid::from_hex(&format!("{number:08x}{:024}", 0)).unwrap();
        let mut known =
            KnownIds { volumes: (0..MOST_KEPT + 2).map(|n| Claim { id: id(n), from: Witness::Cloud }).collect() };
        known.forget_oldest(|candidate| *candidate == id(0));
        assert_eq!(known.volumes.len(), MOST_KEPT);
        assert_eq!([&known.volumes[0].id, &known.volumes[1].id], [&id(0), &id(3)]);
    }
}
