//! Spaces that the YAML standard demands, and that Go's and Python's readers do not.
//!
//! People close a `[` in the first column, and k3s runs with such a file, so we have to read it too.

use saphyr_parser::Parser;

/// Each takes another pass over the file.
const MOST_REPAIRS: usize = 128;
/// In all passes together, so that a large file gets fewer.
const MOST_SCANNED: usize = 2 << 20;
/// Past any real indentation.
const PADDING: usize = 100;
/// The parser gives these only where more spaces change no meaning: inside brackets, and before a comment.
const COMPLAINTS: [&str; 3] = [
    "invalid indentation",
    "invalid indentation in flow construct",
    "comments must be separated from other tokens by whitespace",
];

/// The text with those spaces put in, if that makes it valid. Lines keep their numbers.
pub fn completed(text: &str) -> Option<String> {
    // The parser also ends a line at a lone CR.
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
    for _ in 0..MOST_REPAIRS.min(MOST_SCANNED / text.len().max(1)) {
        let Some(error) = Parser::new_from_str(&text).find_map(Result::err) else { return Some(text) };
        let place = COMPLAINTS.contains(&error.info()).then(|| *error.marker())?;
        let line: usize = text.split_inclusive('\n').take(place.line().checked_sub(1)?).map(str::len).sum();
        let (column, _) = text[line..].char_indices().nth(place.col())?;
        text.insert_str(line + column, &" ".repeat(PADDING));
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_spaces_between_tokens_are_added() {
        let completed = super::completed("é: [\r\n\"a#b\",\nc, {d:\ne}\n]#f\ng: 'é'#h\n").unwrap();
        assert_eq!(
            completed.split_whitespace().collect::<Vec<_>>().join(" "),
            "é: [ \"a#b\", c, {d: e} ] #f g: 'é' #h"
        );
    }

    #[test]
    fn what_is_wrong_in_other_ways_stays_wrong() {
        for text in ["a: [\nb: c\nd: e\n", "a:\n    b: 1\n  c: 2\n", "a: \"b\nc: d\n"] {
            assert_eq!(super::completed(text), None, "{text}");
        }
    }
}
