//! Any text can be written as YAML, and a config that is accepted survives being stored and being printed.

use super::{emit, parse, parse_forgiving};
use crate::config::Config;
use serde_json::{Value, json};

/// Checks those properties on one input, and returns whether it was a valid config.
pub fn yaml(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let written = parse("f", emit(&json!({"key": text})).as_bytes()).unwrap();
    assert_eq!(written.get("key").unwrap().text().unwrap(), text);

    if parse_forgiving("f", bytes).is_err() {
        return false;
    }
    let Ok(stored) = stored_form(bytes) else { return false };

    assert_eq!(Config::from_stored(&stored).unwrap().to_stored().unwrap(), stored);
    assert_eq!(stored_form(emit(&stored).as_bytes()).unwrap(), stored);
    true
}

/// What would be stored for this config file.
fn stored_form(bytes: &[u8]) -> anyhow::Result<Value> {
    let document = parse("f", bytes)?;

    Config::from_document(Some(&document))?.to_stored()
}
