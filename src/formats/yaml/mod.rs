//! YAML as a tree of text that remembers its lines.
//!
//! Scalars stay text until their reader asks for a type, so `0700` and `007` never pass through a number.

mod choices;
mod deserialize;
mod emit;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod parse;
mod read;
mod spacing;

pub use choices::Choice;
pub(crate) use choices::choices;
pub use deserialize::deserialize;
pub use emit::emit;
pub use parse::{Series, look_alike, parse, parse_forgiving};

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    file: Arc<str>,
    line: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// Nothing after the colon, as when all that is below a key is commented out.
    Empty,
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub place: Place,
    pub node: Node,
}

impl Node {
    /// Maps merge, an empty value changes nothing, and any other value replaces.
    pub fn merge(&mut self, later: Node) {
        match (&mut self.value, later.value) {
            (_, Value::Empty) => {}
            (Value::Map(entries), Value::Map(later)) => {
                let earlier: HashMap<String, usize> = entries.iter().map(|entry| entry.key.clone()).zip(0..).collect();
                for entry in later {
                    match earlier.get(&entry.key) {
                        Some(&at) => entries[at].node.merge(entry.node),
                        None => entries.push(entry),
                    }
                }
            }
            (_, value) => *self = Node { place: later.place, value },
        }
    }
}

impl Place {
    pub fn error(&self, message: impl fmt::Display) -> anyhow::Error {
        anyhow::anyhow!("{self}: {message}")
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
