//! The fuzz target for user-data, and for the search for IDs in a config's text.

use super::review::Review;
use super::user_data::unpack;
use super::written_ids::ids_in;
use crate::storage::block::VolumeId;

/// Checks the input as `config check` does, and returns whether it held a valid config.
pub fn user_data(bytes: &[u8]) -> bool {
    let shown: VolumeId = "17c1e9a2-4b6d-4f38-a".parse().unwrap();
    for id in ids_in(String::from_utf8_lossy(bytes).into_owned(), &shown) {
        assert_eq!(id.short(), shown.short());
    }

    let Ok(unpacked) = unpack("user-data", bytes.to_vec()) else { return false };
    let (review, config) = Review::of(unpacked.files, |_| Ok(()));
    if !review.mistakes.is_empty() {
        return false;
    }

    super::Config::from_stored(&config.to_stored().unwrap()).expect("a config that passes the check can be stored");
    true
}
