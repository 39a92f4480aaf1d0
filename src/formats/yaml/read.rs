//! Reads single nodes of the tree. Errors name the file and line.

use super::{Entry, Node, Value};
use crate::text::{hint_at, look_alike, quoted};
use anyhow::Result;
use std::fmt::Display;
use std::str::FromStr;

impl Node {
    /// Whether the node is `null` or was left empty.
    pub fn is_unset(&self) -> bool {
        matches!(self.value, Value::Empty | Value::Null)
    }

    /// The entry with this key, whatever its value. None if there is no such key, or this is not a map.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        let Value::Map(entries) = &self.value else { return None };

        entries.iter().find(|entry| entry.key == key)
    }

    /// The value under this key, if it has one.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let node = &self.entry(key)?.node;

        if node.is_unset() { None } else { Some(node) }
    }

    /// The value under this key, for changing it.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        let entry = self.entries_mut().iter_mut().find(|entry| entry.key == key)?;

        Some(&mut entry.node)
    }

    /// The entries of a map, in the order of the file. An unset node counts as an empty map.
    pub fn entries(&self) -> Result<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Empty | Value::Null => Ok(&[]),
            Value::List(_) => Err(self.place.error("expected `key: value` lines, not a list")),
            Value::Text(text) => Err(self.place.error(match look_alike(text) {
                Some(why) => format!("expected `key: value` lines, and this one {why}"),
                None => "expected `key: value` lines; is a colon or the space after it missing?".into(),
            })),
        }
    }

    /// The entries of a map, for changing them. Any other node has none.
    pub fn entries_mut(&mut self) -> &mut [Entry] {
        match &mut self.value {
            Value::Map(entries) => entries,
            _ => &mut [],
        }
    }

    /// Fails unless this is a map that has only `known` keys.
    pub fn refuse_unknown_keys(&self, known: &[&str]) -> Result<()> {
        for Entry { key, place, .. } in self.entries()? {
            if !known.contains(&key.as_str()) {
                return Err(place.error(format!("unknown key {}; {}", quoted(key), hint_at("key", key, known))));
            }
        }

        Ok(())
    }

    /// The items of a list. A single value counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            Value::Empty | Value::Null => &[],
            Value::Text(_) | Value::Map(_) => std::slice::from_ref(self),
        }
    }

    /// The text of a single value.
    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            Value::Empty | Value::Null => Err(self.place.error("a value is missing")),
            Value::List(_) => Err(self.place.error("expected one value, not a list")),
            Value::Map(_) => Err(self.place.error("expected one value, not `key: value`")),
        }
    }

    /// The text, turned into a value by `convert`. An error quotes the text, so this is not for secrets.
    pub fn convert<T, E: Display>(&self, convert: impl FnOnce(&str) -> Result<T, E>) -> Result<T> {
        let text = self.text()?;

        convert(text).map_err(|why| self.place.error(format!("{}: {why}", quoted(text))))
    }

    /// The text, parsed as a `T`. An error quotes the text.
    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.convert(str::parse)
    }

    /// The text as a boolean, in any of the usual spellings.
    pub fn boolean(&self) -> Result<bool> {
        self.convert(|text| boolean(text).ok_or("expected true or false"))
    }
}

/// The boolean that a word stands for, in any letter case.
pub fn boolean(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
