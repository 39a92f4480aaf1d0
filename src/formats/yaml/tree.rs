//! Builds the tree from the parser's events.

use super::limits::{Budget, LONGEST_KEY};
use super::{Entry, Node, Place, Value};
use crate::text::{look_alike, quoted};
use anyhow::{Error, Result};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The number that the parser gives a node without an anchor.
const NO_ANCHOR: usize = 0;
/// The key that takes over the entries of other maps.
const MERGE_KEY: &str = "<<";

/// Builds the tree of one file, and counts it against `budget`.
///
/// It reads as other programs do. Whatever could also be read in another way is added to `slips`.
pub fn build(file: &Arc<str>, text: &str, budget: &mut Budget, slips: &mut Vec<Error>) -> Result<Node> {
    let parser = Parser::new_from_str(text);

    Builder { parser, file, text, slips, budget, anchors: HashMap::new() }.document()
}

/// The state of reading one file.
struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: &'a Arc<str>,
    text: &'a str,
    slips: &'a mut Vec<Error>,
    budget: &'a mut Budget,
    /// The finished nodes that have an anchor, by the parser's number for it.
    anchors: HashMap<usize, Node>,
}

impl<'a> Builder<'a> {
    /// Reads to the end of the file, and returns its first document that is not empty.
    fn document(&mut self) -> Result<Node> {
        let mut first = Node { place: Place::new(self.file, 1), value: Value::Empty };

        loop {
            let (event, place) = self.next_event()?;
            let node = match event {
                Event::StreamEnd => return Ok(first),
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing => continue,
                _ => self.node(event, place, 0)?,
            };

            if matches!(first.value, Value::Empty) {
                first = node;
            } else if !matches!(node.value, Value::Empty) {
                self.slips.push(node.place.error("a second YAML document starts here; a file may hold only one"));
            }
        }
    }

    /// The parser's next event, and where it starts.
    fn next_event(&mut self) -> Result<(Event<'a>, Place)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, Place::new(self.file, span.start.line()))),
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok((Event::StreamEnd, Place::new(self.file, 1))),
        }
    }

    /// The parser's complaint, with a hint at the likely cause.
    fn syntax_error(&self, error: &ScanError) -> anyhow::Error {
        let line = error.marker().line();
        // The parser goes on to show the character that it stumbled on, which tends to be the first of a password.
        let complaint = error.info().split(": `").next().unwrap_or_default();

        Place::new(self.file, line).error(format!("not valid YAML: {complaint}\n{}", hint(self.text, line)))
    }

    /// Reads the node that starts with `event`.
    fn node(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<Node> {
        self.budget.add_node(depth, &place)?;
        let place = Place { number: self.budget.spent(), ..place };

        let (value, anchor) = match event {
            Event::Alias(anchor) => return self.copy_of_anchor(anchor, depth, &place),
            Event::Scalar(text, style, anchor, tag) => (self.scalar(&text, style, tag.as_deref(), &place), anchor),
            Event::SequenceStart(anchor, _) => (Value::List(self.items(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Value::Map(self.entries(depth)?), anchor),
            _ => return Err(place.error("not valid YAML: expected a value")),
        };
        let node = Node { place, value };

        if anchor != NO_ANCHOR {
            self.budget.add_copy(&node, depth, &node.place)?;
            self.anchors.insert(anchor, node.clone());
        }

        Ok(node)
    }

    /// The node that an alias at `place` stands for.
    fn copy_of_anchor(&mut self, anchor: usize, depth: usize, place: &Place) -> Result<Node> {
        // The parser refuses an anchor that it has never seen, so one that is missing here is not finished yet.
        let Some(original) = self.anchors.get(&anchor) else {
            return Err(place.error("an alias inside its own anchor"));
        };
        self.budget.add_copy(original, depth, place)?;

        Ok(original.clone())
    }

    /// The value of a scalar. Only one without quotes can be empty or null.
    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>, place: &Place) -> Value {
        let has_unknown_tag = tag.is_some_and(|tag| !tag.is_yaml_core_schema());
        if has_unknown_tag {
            self.slips.push(place.error("YAML reads a leading ! as a tag; put the value in quotes"));
        }

        match (style, text) {
            (ScalarStyle::Plain, "") => Value::Empty,
            (ScalarStyle::Plain, "~" | "null" | "Null" | "NULL") if tag.is_none() => Value::Null,
            _ => Value::Text(text.to_owned()),
        }
    }

    /// Reads the next node inside a list or a map that is at `depth`. None at its end.
    fn child(&mut self, depth: usize) -> Result<Option<Node>> {
        match self.next_event()? {
            (Event::SequenceEnd | Event::MappingEnd, _) => Ok(None),
            (event, place) => self.node(event, place, depth + 1).map(Some),
        }
    }

    /// Reads a list to its end.
    fn items(&mut self, depth: usize) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        while let Some(item) = self.child(depth)? {
            items.push(item);
        }

        Ok(items)
    }

    /// Reads a map to its end. Its own entries come first, and win over those that it takes over with `<<`.
    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut inherited = Vec::new();
        let mut keys = HashSet::new();

        while let Some(entry) = self.entry(depth)? {
            if entry.key == MERGE_KEY {
                for map in entry.node.items() {
                    inherited.extend_from_slice(map.entries()?);
                }
                continue;
            }

            let is_new = keys.insert(entry.key.clone());
            if !is_new {
                self.slips.push(entry.place.error(format!("key {} appears twice", quoted(&entry.key))));
            }
            entries.push(entry);
        }

        if entries.len() > keys.len() {
            keep_last_of_each_key(&mut entries);
        }
        for entry in inherited {
            if keys.insert(entry.key.clone()) {
                entries.push(entry);
            }
        }

        Ok(entries)
    }

    /// Reads the next key of a map, and its value. None at the map's end.
    fn entry(&mut self, depth: usize) -> Result<Option<Entry>> {
        let Some(Node { place, value }) = self.child(depth)? else { return Ok(None) };

        // `{{ name }}` is a map whose key is a map.
        let Value::Text(key) = value else {
            return Err(place.error("a key must be text; is a template left unfilled?"));
        };
        if key.len() > LONGEST_KEY {
            return Err(place.error(format!("a key is longer than {LONGEST_KEY} bytes")));
        }

        let Some(node) = self.child(depth)? else { return Err(place.error("a key without a value")) };
        Ok(Some(Entry { key, place, node }))
    }
}

/// Drops each entry whose key comes again later.
fn keep_last_of_each_key(entries: &mut Vec<Entry>) {
    let mut seen = HashSet::new();

    entries.reverse();
    entries.retain(|entry| seen.insert(entry.key.clone()));
    entries.reverse();
}

/// What to try about a syntax error in `error_line`. The parser often stumbles only on a later line than the cause.
fn hint(text: &str, error_line: usize) -> String {
    for (index, line) in text.lines().take(error_line).enumerate() {
        if let Some(why) = look_alike(line) {
            return format!("line {} {why}", index + 1);
        }
    }

    "check the indentation, and put a value that holds punctuation in single quotes".into()
}
