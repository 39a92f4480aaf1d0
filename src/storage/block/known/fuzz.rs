//! Any text can be searched, and the search of a stored file finds what parsing it would.

use super::{KnownIds, claim_in};
use crate::storage::block::VolumeId;

/// Returns whether the search found an ID.
pub fn known_ids(bytes: &[u8]) -> bool {
    if let Ok(ids) = serde_json::from_slice(bytes) {
        find_each(&ids);
    }

    // The ID that the seed has.
    let id = VolumeId::from_serial("17c1e9a2-4b6d-4f38-a").unwrap();
    claim_in(&String::from_utf8_lossy(bytes), &id).is_some()
}

fn find_each(ids: &KnownIds) {
    let stored = serde_json::to_string_pretty(ids).unwrap();

    for claim in &ids.volumes {
        let first = ids.volumes.iter().find(|other| other.is_about_same_disk(claim));
        assert_eq!(claim_in(&stored, &claim.id.into()).as_ref(), first);
    }
}
