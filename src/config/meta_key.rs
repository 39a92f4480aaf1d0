//! `identity.meta`: the keys of the server's metadata that novanode may keep.

use super::field;
use crate::text::quoted;
use serde::de::Error;
use serde::{Deserializer, Serialize};

/// Nova's limit.
const LONGEST: usize = 255;

/// The key of one of the server's properties in Nova. Letter case matters.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MetaKey(String);

impl MetaKey {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_:. ".contains(c);
        if text.is_empty() || text.len() > LONGEST || !text.chars().all(is_allowed) {
            return Err("a key of a server's metadata has 1 to 255 letters, digits, spaces, `-`, `_`, `:` and `.`");
        }

        Ok(Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its name in node.env, such as `NOVANODE_META_NODE_POOL` for `node-pool`.
    pub fn variable(&self) -> String {
        format!("NOVANODE_META_{}", self.0.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    }
}

/// Reads `meta`. No two keys may share a variable.
pub fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<MetaKey>, D::Error> {
    let keys = field::list(input, MetaKey::parse)?;

    for (index, key) in keys.iter().enumerate() {
        if let Some(earlier) = keys[..index].iter().find(|earlier| earlier.variable() == key.variable()) {
            let (one, two) = (quoted(&earlier.0), quoted(&key.0));
            return Err(D::Error::custom(format!("{one} and {two} would both be {}; keep one", key.variable())));
        }
    }
    Ok(keys)
}
