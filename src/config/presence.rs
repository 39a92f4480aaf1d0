//! Which config files there are. A config that parses can still be what a power cut or a slip of the hand left.

use super::DROP_IN_DIR;
use crate::formats::yaml::{Node, Value};

/// The shape of /etc/novanode, whatever its files say.
#[derive(Clone, Debug, Default)]
pub struct Presence {
    pub has_main_file: bool,
    pub has_drop_ins: bool,
    /// A file that is empty, or has `volumes:` with nothing after it.
    pub blank_file: Option<String>,
}

impl Presence {
    /// Takes in one file.
    pub(super) fn note(&mut self, file: String, document: &Node) {
        if file.starts_with(DROP_IN_DIR) {
            self.has_drop_ins = true;
        } else {
            self.has_main_file = true;
        }

        let has_bare_key = document.entry("volumes").is_some_and(|entry| matches!(entry.node.value, Value::Empty));
        if document.is_unset() || has_bare_key {
            self.blank_file.get_or_insert(file);
        }
    }

    /// Whether nothing in it looks like an accident.
    pub fn is_whole(&self) -> bool {
        self.has_main_file && self.blank_file.is_none()
    }
}
