//! Remembers whole volume IDs, for the buses that show only part of one.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use super::{Serial, VolumeId};
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};

const FILE: StateFile<KnownIds> = StateFile::new(catalog::VOLUME_IDS);
/// How many IDs are remembered. CSI volumes come and go for years, and udev reads this file on every event.
const MOST_KEPT: usize = 1024;

/// Who gave an ID. The order is from the most likely to have mistyped it to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Witness {
    CommandLine,
    Config,
    Cloud,
}

/// Somebody's word that a volume has this whole ID.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub id: Uuid,
    pub from: Witness,
}

impl Claim {
    /// Whether both IDs start with the same 20 characters, and so would be taken for one disk's.
    fn is_about_same_disk(&self, other: &Self) -> bool {
        VolumeId::short_number_of(&self.id) == VolumeId::short_number_of(&other.id)
    }

    /// Whether a witness that is at least as good gives the same disk another ID.
    fn is_contradicted_by(&self, other: &Self) -> bool {
        self.is_about_same_disk(other) && other.id != self.id && other.from >= self.from
    }
}

/// The whole IDs that this node has learned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownIds {
    /// Oldest first. No two start with the same 20 characters.
    volumes: Vec<Claim>,
}

impl KnownIds {
    /// Reads the stored IDs. All of them can be learned again, so a damaged file counts as an empty one.
    pub fn load(host: &Host) -> Self {
        match FILE.load(host) {
            Ok(stored) => stored.unwrap_or_default(),
            Err(error) => {
                log::debug!("{error:#}");
                Self::default()
            }
        }
    }

    /// Reads only the IDs that may be this disk's.
    pub fn load_for(host: &Host, serial: &Serial) -> Self {
        let (Some(id), Some(text)) = (&serial.id, FILE.text_as_written(host)) else { return Self::load(host) };

        Self { volumes: Vec::from_iter(claim_in(&text, id)) }
    }

    /// Stores the IDs, and returns whether the file changed.
    pub fn save(&self, writer: &mut Writer) -> Result<bool> {
        FILE.save(writer, self)
    }

    /// The claim whose ID starts as `id` does.
    pub fn starting_as(&self, id: &VolumeId) -> Option<&Claim> {
        let start = id.short_number();

        self.volumes.iter().find(|claim| VolumeId::short_number_of(&claim.id) == start)
    }

    /// As much of a disk's volume ID as is known. None if the disk is not a volume.
    pub fn identify(&self, serial: &Serial) -> Option<VolumeId> {
        if let Some(id) = &serial.id {
            return Some(self.complete(id));
        }

        serial.unproven_ids().find(|id| self.volumes.iter().any(|claim| claim.id == *id)).map(VolumeId::from)
    }

    /// The whole ID if `id` is the start of a known one, and else `id` itself.
    fn complete(&self, id: &VolumeId) -> VolumeId {
        if id.full().is_none()
            && let Some(claim) = self.starting_as(id)
        {
            return claim.id.into();
        }

        id.clone()
    }

    /// Takes in new claims. Each replaces an older one from an equal or lesser witness.
    ///
    /// Equal witnesses that disagree within `claims` settle nothing.
    pub fn learn(&mut self, claims: &[Claim]) {
        for claim in claims {
            if claims.iter().any(|other| claim.is_contradicted_by(other)) {
                log::debug!("not learning the volume ID {}: another source gives that disk another ID", claim.id);
                continue;
            }

            match self.volumes.iter_mut().find(|known| known.is_about_same_disk(claim)) {
                None => self.volumes.push(claim.clone()),
                Some(known) if claim.from >= known.from => *known = claim.clone(),
                Some(known) => log::debug!("keeping the volume ID {}, which a better source gave", known.id),
            }
        }
    }

    /// Forgets the oldest IDs until `MOST_KEPT` are left, but none that is `still_wanted`.
    pub fn forget_oldest(&mut self, still_wanted: impl Fn(&Uuid) -> bool) {
        let mut excess = self.volumes.len().saturating_sub(MOST_KEPT);

        for claim in std::mem::take(&mut self.volumes) {
            if excess > 0 && !still_wanted(&claim.id) {
                log::debug!("forgetting the volume ID {} to make room", claim.id);
                excess -= 1;
            } else {
                self.volumes.push(claim);
            }
        }
    }
}

/// The claim in the stored text whose ID starts as `id` does. Each is an object with no other inside it.
fn claim_in(text: &str, id: &VolumeId) -> Option<Claim> {
    let place = text.find(id.short())?;
    let start = text[..place].rfind('{')?;
    let end = place + text[place..].find('}')?;

    serde_json::from_str(&text[start..=end]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_disks_id_is_found_among_the_stored_ones() {
        let (_dir, host) = crate::testing::host_with(&[]);
        let claim = |number: u32, from| Claim { id: Uuid::from_hex(&format!("{number:08x}{:024}", 7)).unwrap(), from };
        let all = [claim(1, Witness::Cloud), claim(2, Witness::CommandLine), claim(3, Witness::Config)];
        KnownIds { volumes: all.to_vec() }.save(&mut Writer::new(&host, crate::sys::write::RunMode::Act)).unwrap();

        let found =
            |claim: &Claim| KnownIds::load_for(&host, &Serial::of_virtio(format!("{:.20}", claim.id.to_string())));
        for claim in all {
            assert_eq!(found(&claim).volumes, [claim]);
        }
        assert_eq!(found(&claim(4, Witness::Cloud)).volumes, []);
    }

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
