//! Typed access to the tree. Errors name the file and line.

use super::{Entry, Node, Value};
use crate::text::{nearest, quoted};
use anyhow::Result;
use std::fmt::Display;
use std::str::FromStr;

const LONGEST_LIST: usize = 64;

impl Node {
    pub fn is_unset(&self) -> bool {
        matches!(self.value, Value::Empty | Value::Null)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.entries().ok()?.iter().find(|entry| entry.key == key)?;
        Some(&entry.node).filter(|node| !node.is_unset())
    }

    pub fn entries(&self) -> Result<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Empty | Value::Null => Ok(&[]),
            Value::List(_) => Err(self.place.error("expected `key: value` lines, not a list")),
            Value::Text(_) => {
                Err(self.place.error("expected `key: value` lines; is a colon or the space after it missing?"))
            }
        }
    }

    /// A single value counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            Value::Empty | Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            Value::Empty | Value::Null => Err(self.place.error("a value is missing")),
            Value::List(_) => Err(self.place.error("expected one value, not a list")),
            Value::Map(_) => Err(self.place.error("expected one value, not `key: value`")),
        }
    }

    pub fn convert<T, E: Display>(&self, convert: impl FnOnce(&str) -> Result<T, E>) -> Result<T> {
        let text = self.text()?;
        convert(text).map_err(|why| self.place.error(format!("{}: {why}", quoted(text))))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.convert(str::parse)
    }

    pub fn boolean(&self) -> Result<bool> {
        self.convert(|text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err("expected true or false"),
        })
    }
}

/// A map whose keys are all known. An absent map reads as an empty one.
#[derive(Clone, Copy)]
pub struct Fields<'a>(Option<&'a Node>);

impl<'a> Fields<'a> {
    pub fn new(node: Option<&'a Node>, known: &[&str]) -> Result<Self> {
        let entries = node.map(Node::entries).transpose()?.unwrap_or_default();
        match entries.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            Some(Entry { key, place, .. }) => Err(place.error(format!(
                "unknown key {}; the nearest known key is \"{}\"",
                quoted(key),
                nearest(key, known)
            ))),
            None => Ok(Self(node)),
        }
    }

    pub fn get(self, key: &str) -> Option<&'a Node> {
        self.0?.get(key)
    }

    pub fn read<T>(self, key: &str, read: impl FnOnce(&'a Node) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn list<T>(self, key: &str, read: impl FnMut(&'a Node) -> Result<T>) -> Result<Option<Vec<T>>> {
        self.read(key, |node| match node.items() {
            items if items.len() > LONGEST_LIST => {
                Err(node.place.error(format!("`{key}` has more than {LONGEST_LIST} items")))
            }
            items => items.iter().map(read).collect(),
        })
    }
}

/// One of a fixed set of words.
pub trait Choice: Copy + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;

    fn choose(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|choice| choice.name().eq_ignore_ascii_case(text));
        let names = || crate::text::joined(Self::ALL.iter().map(|choice| choice.name()), ", ");
        found.copied().ok_or_else(|| format!("expected one of {}", names()))
    }
}

/// Declares an enum that is read, shown and stored as the given words.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),+
        }

        impl $crate::formats::yaml::Choice for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),+];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::formats::yaml::Choice::choose(text)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($crate::formats::yaml::Choice::name(*self))
            }
        }
    };
}
pub(crate) use choices;
