//! Builds the tree from the parser's events, within limits.

use super::{Entry, Node, Place, Value, spacing};
use crate::text::{self, quoted};
use anyhow::{Context, Result, bail};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const MOST_DEPTH: usize = 32;
/// Roughly the bytes that the tree takes with every alias expanded.
const MOST_WEIGHT: usize = 4 << 20;
const NODE_WEIGHT: usize = 100;
/// The standard's own limit for a key without a `?`.
const LONGEST_KEY: usize = 1024;
/// Inside brackets the parser reads ahead without bound, before any other limit can apply. Each token has one of these
/// at or next to its start.
const INDICATORS: &[u8] = b"-?:,[]{}#&*!|>'\"%";
const MOST_INDICATORS: usize = 100_000;

/// What a web page or a word processor puts in place of a space or a quote, if `text` has any.
pub fn look_alike(text: &str) -> Option<&'static str> {
    text.chars().find_map(|c| match c {
        '\u{a0}' | '\u{202f}' => Some("holds a no-break space; type a plain one"),
        '\u{200b}' | '\u{2060}' | '\u{feff}' => Some("holds an invisible character; type it again"),
        '\u{2018}'..='\u{201e}' => Some("holds a curly quote; type a straight one"),
        _ => None,
    })
}

pub fn parse(file: &str, bytes: &[u8]) -> Result<Node> {
    Series::default().parse(file, bytes)
}

/// For other programs' files: as for them, the last of a repeated key wins and only the first document counts.
pub fn parse_forgiving(file: &str, bytes: &[u8]) -> Result<Node> {
    Series::forgiving().parse(file, bytes)
}

/// Files that are kept together, and so share one limit on their size.
#[derive(Default)]
pub struct Series {
    weight: usize,
    forgiving: bool,
}

impl Series {
    pub fn forgiving() -> Self {
        Self { weight: 0, forgiving: true }
    }

    pub fn parse(&mut self, file: &str, bytes: &[u8]) -> Result<Node> {
        build(file, bytes, &mut self.weight, self.forgiving)
    }
}

fn build(file: &str, bytes: &[u8], weight: &mut usize, forgiving: bool) -> Result<Node> {
    let text = text::decode(bytes).with_context(|| file.to_owned())?;
    let start = Place { file: Arc::from(file), line: 1 };
    // The parser would take a NUL for the end of the file, and drop what follows.
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        return Err(Place { line: line + 1, ..start }.error("holds a NUL byte, so the file is damaged or is not text"));
    }
    // The parser copies such a prefix into every tag, before we could count it.
    let is_directive = |part: &str| part.trim_start_matches('\u{feff}').starts_with("%TAG");
    if let Some(line) = text.lines().position(|line| line.split('\r').any(is_directive)) {
        return Err(Place { line: line + 1, ..start }.error("novanode reads no %TAG directive"));
    }
    if text.bytes().filter(|byte| INDICATORS.contains(byte)).count() > MOST_INDICATORS {
        bail!("{file} is too large: it has more than {MOST_INDICATORS} of YAML's punctuation marks");
    }
    let text = spacing::completed(&text).unwrap_or(text);
    let mut builder = Builder {
        parser: Parser::new_from_str(&text),
        text: &text,
        start: start.clone(),
        anchors: HashMap::new(),
        weight,
        forgiving,
    };
    let mut document = Node { place: start, value: Value::Empty };
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(document),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing, _) => {}
            (event, place) => match builder.node(event, place, 0)? {
                node if matches!(document.value, Value::Empty) => document = node,
                Node { value: Value::Empty, .. } => {}
                _ if forgiving => {}
                node => return Err(node.place.error("a second YAML document starts here; a file may hold only one")),
            },
        }
    }
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    start: Place,
    anchors: HashMap<usize, Node>,
    weight: &'a mut usize,
    forgiving: bool,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Place)> {
        let place = |line: usize| Place { line, ..self.start.clone() };
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, place(span.start.line()))),
            Some(Err(error)) => {
                // The parser often stumbles only on a later line.
                let mut lines = self.text.lines().zip(1..=error.marker().line());
                let hint = lines.find_map(|(line, number)| Some(format!("\nline {number} {}", look_alike(line)?)));
                let hint = hint.unwrap_or(
                    "\ncheck the indentation, and put a value that holds punctuation in single quotes".into(),
                );
                // It shows the character that it stumbled on, which tends to be the first of a password.
                let message = format!("not valid YAML: {}{hint}", error.info().split(": `").next().unwrap_or_default());
                Err(place(error.marker().line()).error(message))
            }
            None => Ok((Event::StreamEnd, place(1))),
        }
    }

    fn charge(&mut self, weight: usize, depth: usize, place: &Place) -> Result<()> {
        *self.weight += weight;
        if depth > MOST_DEPTH {
            return Err(place.error(format!("nested deeper than {MOST_DEPTH} levels")));
        }
        if *self.weight > MOST_WEIGHT {
            return Err(
                place.error(format!("too large: over {} with its aliases expanded", text::size(MOST_WEIGHT as u64)))
            );
        }
        Ok(())
    }

    fn copy(&mut self, node: &Node, depth: usize, place: &Place) -> Result<Node> {
        let (weight, height) = measure(node);
        self.charge(weight, depth + height, place)?;
        Ok(node.clone())
    }

    fn node(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<Node> {
        self.charge(NODE_WEIGHT, depth, &place)?;
        let (value, anchor) = match event {
            Event::Alias(anchor) => {
                let original =
                    self.anchors.remove(&anchor).ok_or_else(|| place.error("an alias inside its own anchor"))?;
                let copy = self.copy(&original, depth, &place);
                self.anchors.insert(anchor, original);
                return copy;
            }
            Event::Scalar(_, _, _, Some(tag)) if !tag.is_yaml_core_schema() && !self.forgiving => {
                return Err(place.error("YAML reads a leading ! as a tag; put the value in quotes"));
            }
            Event::Scalar(text, style, anchor, tag) => match (style, &*text) {
                (ScalarStyle::Plain, "") => (Value::Empty, anchor),
                (ScalarStyle::Plain, "~" | "null" | "Null" | "NULL") if tag.is_none() => (Value::Null, anchor),
                _ => (Value::Text(text.into_owned()), anchor),
            },
            Event::SequenceStart(anchor, _) => {
                let mut items = Vec::new();
                while let Some(item) = self.child(depth)? {
                    items.push(item);
                }
                (Value::List(items), anchor)
            }
            Event::MappingStart(anchor, _) => (Value::Map(self.entries(depth)?), anchor),
            _ => return Err(place.error("not valid YAML: expected a value")),
        };
        let node = Node { place, value };
        if anchor != 0 {
            let copy = self.copy(&node, depth, &node.place)?;
            self.anchors.insert(anchor, copy);
        }
        Ok(node)
    }

    fn child(&mut self, depth: usize) -> Result<Option<Node>> {
        match self.next()? {
            (Event::SequenceEnd | Event::MappingEnd, _) => Ok(None),
            (event, place) => self.node(event, place, depth + 1).map(Some),
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>> {
        let (mut entries, mut inherited, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(Node { place, value }) = self.child(depth)? {
            let Value::Text(key) = value else {
                return Err(place.error("a key must be text; is a template left unfilled?"));
            };
            if key.len() > LONGEST_KEY {
                return Err(place.error(format!("a key is longer than {LONGEST_KEY} bytes")));
            }
            let node = self.child(depth)?.ok_or_else(|| place.error("a key without a value"))?;
            if key == "<<" {
                for map in node.items() {
                    inherited.extend_from_slice(map.entries()?);
                }
            } else if seen.insert(key.clone()) || self.forgiving {
                entries.push(Entry { key, place, node });
            } else {
                return Err(place.error(format!("key {} appears twice", quoted(&key))));
            }
        }
        if entries.len() > seen.len() {
            let mut later = HashSet::new();
            entries = entries.into_iter().rev().filter(|entry| later.insert(entry.key.clone())).collect();
            entries.reverse();
        }
        entries.extend(inherited.into_iter().filter(|entry| seen.insert(entry.key.clone())));
        Ok(entries)
    }
}

/// Weight and height.
fn measure(node: &Node) -> (usize, usize) {
    let add = |(weight, height): (usize, usize), (more, below): (usize, usize)| (weight + more, height.max(below + 1));
    match &node.value {
        Value::Empty | Value::Null => (NODE_WEIGHT, 0),
        Value::Text(text) => (NODE_WEIGHT + text.len(), 0),
        Value::List(items) => items.iter().map(measure).fold((NODE_WEIGHT, 0), add),
        Value::Map(entries) => {
            let keys: usize = entries.iter().map(|entry| NODE_WEIGHT + entry.key.len()).sum();
            entries.iter().map(|entry| measure(&entry.node)).fold((NODE_WEIGHT + keys, 0), add)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        format!("{:#}", parse("f", text.as_bytes()).unwrap_err())
    }

    #[test]
    fn own_keys_beat_inherited_ones() {
        let document = parse("f", b"a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}").unwrap();
        let value = |key| document.get("b").unwrap().get(key).unwrap().text().unwrap();
        assert_eq!([value("x"), value("y")], ["1", "3"]);
    }

    #[test]
    fn in_other_programs_files_the_last_of_a_key_wins() {
        let document = parse_forgiving("f", b"a: 1\nb: 2\na: 3").unwrap();
        let entries = document.entries().unwrap().iter().map(|entry| (&*entry.key, entry.node.text().unwrap()));
        assert_eq!(entries.collect::<Vec<_>>(), [("b", "2"), ("a", "3")]);
    }

    #[test]
    fn ambiguity_is_refused_with_its_line() {
        assert_eq!(error("a: 1\nb: 2\na: 3"), "f:3: key \"a\" appears twice");
        assert!(error("a: 1\n---\nb: 2").starts_with("f:3: a second YAML document"));
        assert!(error("a: 1\n\0\0b: 2").starts_with("f:2: holds a NUL"));
        assert!(!error("password: @secret").contains('@'));
        assert!(error("a: !secret").starts_with("f:1: YAML reads a leading !"));
    }

    #[test]
    fn size_and_depth_are_limited_through_aliases_too() {
        let chain = |item: fn(usize) -> String| {
            (1..60).fold("a0: &a0 x\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} [{}]\n", item(n - 1)))
        };
        assert!(error(&chain(|n| format!("*a{n}, *a{n}, *a{n}"))).contains("too large"));
        assert!(error(&chain(|n| format!("*a{n}"))).contains("nested deeper"));
        assert!(error(&"- ".repeat(100_000)).contains("nested deeper"));
        assert!(error("a: &a [*a]").contains("its own anchor"));
    }
}
