//! Any text can be written as YAML, and a config that is accepted survives being stored as a plan.

use super::{emit, parse, parse_forgiving};
use crate::config::Config;
use serde_json::{Value, json};

pub fn yaml(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let written = parse("f", emit(&json!({"key": text})).as_bytes()).unwrap();
    assert_eq!(written.get("key").unwrap().text().unwrap(), text);

    if parse_forgiving("f", bytes).is_err() {
        return false;
    }
    let Ok(plan) = stored(bytes) else { return false };
    assert_eq!(stored(emit(&plan).as_bytes()).unwrap(), plan);
    true
}

fn stored(bytes: &[u8]) -> anyhow::Result<Value> {
    crate::state::applied_config::stored_form(&Config::from_document(Some(&parse("f", bytes)?))?)
}
