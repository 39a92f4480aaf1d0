//! Puts in spaces that the YAML standard demands, and that Go's and Python's readers do not.
//!
//! People close a `[` in the first column, or put a comment right after it. k3s runs with such a file, so we have to
//! read it too, and novanode's own config may be written so as well.
//!
//! Another parser would not spare us this. granit-parser 3 still refuses `]# note`. libyaml takes both forms, but
//! refuses others that configs use, such as a comment that is indented with a tab.

use saphyr_parser::{Marker, Parser};

/// The most passes over one file. Each repair takes another.
const MOST_PASSES: usize = 128;
/// The most bytes in all passes together, so that a large file gets fewer.
const MOST_SCANNED: usize = 2 << 20;
/// How many spaces a repair puts in: more than any real indentation.
const PADDING: usize = 100;
/// The errors that spaces mend. The parser has no codes for them, only these words.
///
/// It gives them only where more spaces change no meaning: inside brackets, and before a comment.
const COMPLAINTS: [&str; 3] = [
    "invalid indentation",
    "invalid indentation in flow construct",
    "comments must be separated from other tokens by whitespace",
];

/// The text with those spaces put in, if that makes it valid. Its lines have to end in LF, and keep their numbers.
pub fn repaired(text: &str) -> Option<String> {
    let mut text = text.to_owned();
    let passes = MOST_PASSES.min(MOST_SCANNED / text.len().max(1));

    for _ in 0..passes {
        let Some(error) = Parser::new_from_str(&text).find_map(Result::err) else { return Some(text) };
        if !COMPLAINTS.contains(&error.info()) {
            return None;
        }

        log::debug!("reading line {} of a YAML file with spaces added: {}", error.marker().line(), error.info());
        let offset = byte_offset(&text, error.marker())?;
        text.insert_str(offset, &" ".repeat(PADDING));
    }

    None
}

/// Where in `text` the parser's marker points. It counts lines from 1, and characters within a line from 0.
fn byte_offset(text: &str, marker: &Marker) -> Option<usize> {
    let lines_before = marker.line().checked_sub(1)?;
    let line_start: usize = text.split_inclusive('\n').take(lines_before).map(str::len).sum();
    let (within_line, _) = text[line_start..].char_indices().nth(marker.col())?;

    Some(line_start + within_line)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slip_is_forgiven_whatever_ends_the_lines() {
        for end in ["\n", "\r\n", "\r"] {
            let text = format!("a: [{end}b,{end}c{end}]#d{end}");
            let document = crate::formats::yaml::parse("f", text.as_bytes()).unwrap();

            assert_eq!(document.get("a").unwrap().items().len(), 2, "{end:?}");
        }
    }

    #[test]
    fn only_spaces_between_tokens_are_added() {
        let repaired = super::repaired("é: [\n\"a#b\",\nc, {d:\ne}\n]#f\ng: 'é'#h\n").unwrap();
        assert_eq!(repaired.split_whitespace().collect::<Vec<_>>().join(" "), "é: [ \"a#b\", c, {d: e} ] #f g: 'é' #h");
    }

    #[test]
    fn what_is_wrong_in_other_ways_stays_wrong() {
        for text in ["a: [\nb: c\nd: e\n", "a:\n    b: 1\n  c: 2\n", "a: \"b\nc: d\n"] {
            assert_eq!(super::repaired(text), None, "{text}");
        }
    }
}
