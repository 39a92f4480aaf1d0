//! Limits that keep a small file from taking much memory or time. docs/limits.md lists them.

use super::{Node, Place, Value};
use crate::text::size;
use anyhow::{Result, bail};
use std::sync::Arc;

/// The deepest nesting, through aliases too.
const MOST_DEPTH: usize = 32;
/// Roughly the bytes that the tree may take with every alias expanded.
const MOST_WEIGHT: usize = 4 << 20;
/// What each key and each value counts toward `MOST_WEIGHT`.
const NODE_WEIGHT: usize = 100;
/// The standard's own limit for a key without a `?`.
pub const LONGEST_KEY: usize = 1024;
/// The punctuation that YAML gives a meaning. Each token has one of these at or next to its start.
const INDICATORS: &[u8] = b"-?:,[]{}#&*!|>'\"%";
const MOST_INDICATORS: usize = 100_000;

/// Refuses text that the parser would mishandle before any other limit could apply.
pub fn check_text(file: &Arc<str>, text: &str) -> Result<()> {
    // The parser would take a NUL for the end of the file, and drop what follows.
    if let Some(index) = text.lines().position(|line| line.contains('\0')) {
        return Err(Place::new(file, index + 1).error("holds a NUL byte, so the file is damaged or is not text"));
    }

    // The parser copies such a prefix into every tag, before we could count it.
    if let Some(index) = text.lines().position(has_tag_directive) {
        return Err(Place::new(file, index + 1).error("novanode reads no %TAG directive"));
    }

    // Inside brackets the parser reads ahead without bound, so the tokens are counted first.
    let indicators = text.bytes().filter(|byte| INDICATORS.contains(byte)).count();
    if indicators > MOST_INDICATORS {
        bail!("{file} is too large: it has more than {MOST_INDICATORS} of YAML's punctuation marks");
    }

    Ok(())
}

/// Whether the parser would find a `%TAG` in this line. It also starts a new line at a lone CR.
fn has_tag_directive(line: &str) -> bool {
    line.split('\r').any(|part| part.trim_start_matches('\u{feff}').starts_with("%TAG"))
}

/// Counts the size of the trees built so far, and fails once they are too large or too deep.
#[derive(Clone, Copy, Default)]
pub struct Budget {
    weight: usize,
}

impl Budget {
    /// A number that each new node raises.
    pub fn spent(&self) -> usize {
        self.weight
    }

    /// Counts one new node. Its text is not counted, since the size of the file already bounds that.
    pub fn add_node(&mut self, depth: usize, place: &Place) -> Result<()> {
        self.add(NODE_WEIGHT, depth, place)
    }

    /// Counts a copy of `node`, with all that is in it.
    pub fn add_copy(&mut self, node: &Node, depth: usize, place: &Place) -> Result<()> {
        self.add(weight(node), depth + height(node), place)
    }

    fn add(&mut self, weight: usize, depth: usize, place: &Place) -> Result<()> {
        self.weight += weight;

        if depth > MOST_DEPTH {
            return Err(place.error(format!("nested deeper than {MOST_DEPTH} levels")));
        }
        if self.weight > MOST_WEIGHT {
            let limit = size(MOST_WEIGHT as u64);
            return Err(place.error(format!("too large: over {limit} with its aliases expanded")));
        }

        Ok(())
    }
}

/// What a copy of `node` counts toward `MOST_WEIGHT`.
fn weight(node: &Node) -> usize {
    let content = match &node.value {
        Value::Empty | Value::Null => 0,
        Value::Text(text) => text.len(),
        Value::List(items) => items.iter().map(weight).sum(),
        Value::Map(entries) => entries.iter().map(|entry| NODE_WEIGHT + entry.key.len() + weight(&entry.node)).sum(),
    };

    NODE_WEIGHT + content
}

/// How many levels lie below `node`.
fn height(node: &Node) -> usize {
    let tallest_child = match &node.value {
        Value::Empty | Value::Null | Value::Text(_) => None,
        Value::List(items) => items.iter().map(height).max(),
        Value::Map(entries) => entries.iter().map(|entry| height(&entry.node)).max(),
    };

    tallest_child.map_or(0, |below| below + 1)
}
