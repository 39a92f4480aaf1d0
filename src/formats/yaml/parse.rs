//! From the bytes of a file to its tree.

use super::limits::{self, Budget};
use super::{Node, spacing, tree};
use anyhow::{Context, Error, Result};
use std::sync::Arc;

/// What to do with a file that could be read in two ways.
#[derive(Clone, Copy, Default, PartialEq)]
enum Strictness {
    /// Refuse a repeated key, a second document or an unknown tag.
    #[default]
    Strict,
    /// Do as other programs do: the last of a repeated key wins, only the first document counts, and tags are ignored.
    Forgiving,
}

/// Parses one file, and refuses whatever could be read in two ways. `file` is its name in messages.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Node> {
    Series::default().parse(file, bytes)
}

/// Parses another program's file as that program does: the last of a repeated key wins, and only the first document
/// counts.
pub fn parse_forgiving(file: &str, bytes: &[u8]) -> Result<Node> {
    Series::forgiving().parse(file, bytes)
}

/// Parses files that are kept together, and so share one limit on their size. By default it is as strict as `parse`.
#[derive(Default)]
pub struct Series {
    budget: Budget,
    strictness: Strictness,
}

impl Series {
    /// A series of another program's files, each read as by `parse_forgiving`.
    pub fn forgiving() -> Self {
        Self { budget: Budget::default(), strictness: Strictness::Forgiving }
    }

    /// Parses the next file.
    pub fn parse(&mut self, file: &str, bytes: &[u8]) -> Result<Node> {
        let mut slips = Vec::new();
        let parsed = self.parse_past_slips(file, bytes, &mut slips);

        match slips.into_iter().next() {
            Some(first) if self.strictness == Strictness::Strict => Err(first),
            _ => parsed,
        }
    }

    /// The same, but whatever a strict series would refuse is added to `slips`, and the parser goes on.
    pub fn parse_past_slips(&mut self, file: &str, bytes: &[u8], slips: &mut Vec<Error>) -> Result<Node> {
        let file: Arc<str> = Arc::from(file);
        let text = crate::text::decode(bytes).with_context(|| file.to_string())?;
        limits::check_text(&file, &text)?;

        // The parser also ends a line at a lone CR.
        let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };

        let (budget_before, slips_before) = (self.budget, slips.len());
        let as_written = tree::build(&file, &text, &mut self.budget, slips);
        // Where spaces cannot mend it, the error is about what the person wrote.
        let Some(repaired) = as_written.as_ref().err().and_then(|_| spacing::repaired(&text)) else {
            return as_written;
        };

        self.budget = budget_before;
        slips.truncate(slips_before);
        tree::build(&file, &repaired, &mut self.budget, slips)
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
