//! YAML as a tree of text that remembers its lines.
//!
//! Scalars stay text until their reader asks for a type, so `0700` and `007` never pass through a number.
//!
//! `parse` makes the tree, `deserialize` and the methods of `Node` read it, and `emit` writes YAML.

mod deserialize;
mod emit;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod limits;
mod parse;
mod read;
mod spacing;
mod tree;

pub use deserialize::deserialize;
pub use emit::emit;
pub use parse::{Series, parse, parse_forgiving};
pub use read::boolean;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

/// Where in a file one key or value stands. It is shown as `file:line`.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    file: Arc<str>,
    /// Counted from 1.
    line: usize,
    /// Tells it from the others in its `Series`, even on one line. The copies that an alias makes share it.
    number: usize,
}

/// An error that is about one key or value.
#[derive(Debug)]
pub struct PlacedError {
    pub place: Place,
    pub message: String,
}

/// A value, and where it starts.
#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

/// What a node holds. Aliases and `<<` are already resolved.
#[derive(Clone, Debug)]
pub enum Value {
    /// Nothing after the colon, as when all that is below a key is commented out.
    Empty,
    /// `null` or `~`, written out.
    Null,
    /// Any other scalar, numbers and booleans included.
    Text(String),
    List(Vec<Node>),
    /// In the order of the file. No key appears twice.
    Map(Vec<Entry>),
}

/// One key of a map, with its value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    /// Where the key is.
    pub place: Place,
    pub node: Node,
}

impl Node {
    /// Lays `later` over this node. Maps merge, an empty value changes nothing, and any other value replaces.
    pub fn merge(&mut self, later: Node) {
        match (&mut self.value, later.value) {
            (_, Value::Empty) => {}
            (Value::Map(entries), Value::Map(later_entries)) => merge_entries(entries, later_entries),
            (_, value) => *self = Node { place: later.place, value },
        }
    }
}

/// Merges the values of the keys that both maps have, and appends the other entries of `later`.
fn merge_entries(entries: &mut Vec<Entry>, later: Vec<Entry>) {
    // An index, since a search for each key would take quadratic time.
    let mut positions = HashMap::new();
    for (position, entry) in entries.iter().enumerate() {
        positions.insert(entry.key.clone(), position);
    }

    for entry in later {
        match positions.get(&entry.key) {
            Some(&position) => entries[position].node.merge(entry.node),
            None => entries.push(entry),
        }
    }
}

impl Place {
    /// This line of `file`.
    fn new(file: &Arc<str>, line: usize) -> Self {
        Self { file: Arc::clone(file), line, number: 0 }
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn is_on_the_line_of(&self, other: &Self) -> bool {
        self.file == other.file && self.line == other.line
    }

    /// An error whose message starts with this place.
    pub fn error(&self, message: impl fmt::Display) -> anyhow::Error {
        PlacedError { place: self.clone(), message: message.to_string() }.into()
    }
}

impl PlacedError {
    pub fn place_of(error: &anyhow::Error) -> Option<&Place> {
        Some(&error.downcast_ref::<Self>()?.place)
    }
}

impl fmt::Display for PlacedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

impl std::error::Error for PlacedError {}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
