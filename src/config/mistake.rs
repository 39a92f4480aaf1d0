//! A mistake that shows only when keys are compared, after each has been read.

use crate::formats::yaml::{Node, Place, Value};
use crate::text::printable;
use anyhow::anyhow;

/// What is wrong, and under which key. The key stands in for a line, which values no longer have once they are read.
pub struct Mistake {
    /// The way to the key from the top of the config.
    keys: Vec<String>,
    message: String,
    /// Whether it is that some other key is missing.
    pub is_a_lack: bool,
}

impl Mistake {
    /// A mistake at the key that `keys` lead to, such as `["kubelet", "flavor"]`.
    pub fn new(keys: &[&str], message: impl Into<String>) -> Self {
        Self { keys: keys.iter().map(ToString::to_string).collect(), message: message.into(), is_a_lack: false }
    }

    /// The same, where the key needs another that is missing.
    pub fn lack(keys: &[&str], message: impl Into<String>) -> Self {
        Self { is_a_lack: true, ..Self::new(keys, message) }
    }

    /// Where the other keys stand that it is about: in its volume, or else at the top.
    pub fn scope<'a>(&self, document: &'a Node) -> &'a Place {
        let volume = self.keys.get(1).and_then(|name| document.get("volumes")?.entry(name));

        volume.filter(|_| self.keys[0] == "volumes").map_or(&document.place, |volume| &volume.place)
    }

    /// The error for a config that was read from `document`. It names the file and line.
    pub fn in_document(self, document: &Node) -> anyhow::Error {
        let mut node = document;
        let mut place = &document.place;

        for key in &self.keys {
            let Some(entry) = node.entry(key) else { break };
            node = &entry.node;
            // A map starts a line below its name. Any other value may come from a later file than its key.
            place = if matches!(node.value, Value::Map(_)) { &entry.place } else { &node.place };
        }

        place.error(self.message)
    }

    /// The error for a stored config, which has no lines. It names the key.
    pub fn in_stored(self) -> anyhow::Error {
        anyhow!("{}: {}", printable(&self.keys.join(".")), self.message)
    }
}
