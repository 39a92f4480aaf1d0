//! The fuzz target for meta_data.json.

use super::{Instance, MOST_TAGS, parse};
use crate::config::IdentityConfig;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Checks that what is kept of a document is within its limits and reads back, and returns whether there was any.
pub fn metadata(bytes: &[u8]) -> bool {
    let Ok(mut instance) = parse(bytes) else { return false };
    let wanted: IdentityConfig = serde_json::from_str(r#"{"meta": ["role"]}"#).unwrap();
    instance.keep_meta(&wanted.meta);

    assert!(!instance.uuid.is_placeholder());
    assert!(instance.meta.keys().all(|key| key == "role"));
    assert!(instance.disks.iter().flat_map(|disk| &disk.tags).count() <= MOST_TAGS);

    assert_eq!(stored_again(&instance.disks), instance.disks);
    assert_eq!(stored_again(&instance.network_cards), instance.network_cards);
    assert_eq!(stored_again(&instance), Instance { disks: Vec::new(), network_cards: Vec::new(), ..instance });
    true
}

fn stored_again<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}
