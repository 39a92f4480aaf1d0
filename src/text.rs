//! Text for people, and text from them.

use anyhow::{Result, bail};
use ring::digest::{SHA256, digest};
use std::fmt::Display;

/// The most characters that `quoted` shows.
const LONGEST_QUOTE: usize = 120;
/// The most characters that `nearest` compares. No known word is that long, and the comparison is slow.
const LONGEST_COMPARED: usize = 64;
/// A shorter word is found inside too many others.
const SHORTEST_PART: usize = 4;

/// Whether this character could steer a terminal, turn a line around or forge a log line.
pub fn steers(c: char) -> bool {
    let changes_direction =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let ends_a_line = matches!(c, '\u{2028}' | '\u{2029}');
    let is_byte_order_mark = c == '\u{feff}';

    c.is_control() || changes_direction || ends_a_line || is_byte_order_mark
}

/// The text with each character that `steers` spelled out as an escape.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());

    for c in text.chars() {
        if steers(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }

    shown
}

/// Outside text as evidence in a message: printable, in quotes and of bounded length.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(LONGEST_QUOTE).collect();
    let ellipsis = if start.len() < text.len() { "..." } else { "" };

    format!("\"{}{ellipsis}\"", printable(&start))
}

/// The text as one word of a command that a person will paste into a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    if is_plain {
        return text.into();
    }

    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The items as text, with `separator` between them.
pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();

    texts.join(separator)
}

/// The message for a word that is none of `words`.
pub fn expected_one_of(words: &[&str]) -> String {
    format!("expected one of {}", words.join(", "))
}

/// The error of an enum's `FromStr`, for strum's `parse_err_fn`.
pub fn unknown_word<Words: strum::VariantNames>(_typed: &str) -> String {
    expected_one_of(Words::VARIANTS)
}

/// Advice about a word that is none of `known`: the one that was probably meant, or else all of them.
pub fn hint_at(noun: &str, typed: &str, known: &[&str]) -> String {
    match nearest(typed, known) {
        Some(meant) => format!("the nearest known {noun} is \"{meant}\""),
        None => format!("the known {noun}s here are {}", known.join(", ")),
    }
}

/// The known word of which `typed` is a misspelling, a part or a longer form. Of several, the most alike wins.
pub fn nearest<'a>(typed: &str, known: &[&'a str]) -> Option<&'a str> {
    let typed = typed.chars().take(LONGEST_COMPARED).collect::<String>().to_lowercase();

    let mut best = None;
    let mut best_likeness = 0.0;
    for candidate in known {
        let word = candidate.to_lowercase();
        let shorter = typed.len().min(word.len());
        let is_part = shorter >= SHORTEST_PART && (typed.contains(&word) || word.contains(&typed));
        let likeness = strsim::jaro_winkler(&typed, &word);

        if (is_part || is_misspelling(&typed, &word)) && likeness >= best_likeness {
            best = Some(*candidate);
            best_likeness = likeness;
        }
    }

    best
}

/// Whether at most one letter in four is wrong, missing, extra or swapped. Any word may have one such.
pub fn is_misspelling(typed: &str, word: &str) -> bool {
    strsim::osa_distance(typed, word) <= (typed.len().max(word.len()) / 4).max(1)
}

/// Such as "1 error" and "2 errors".
pub fn counted(count: usize, noun: impl Display) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// A complaint about the first character that a web page or a word processor has put in place of a space or a quote.
pub fn look_alike(text: &str) -> Option<&'static str> {
    for c in text.chars() {
        match c {
            '\u{a0}' | '\u{202f}' => return Some("holds a no-break space; type a plain one"),
            '\u{200b}' | '\u{2060}' | '\u{feff}' => return Some("holds an invisible character; type it again"),
            '\u{2018}'..='\u{201e}' => return Some("holds a curly quote; type a straight one"),
            _ => {}
        }
    }

    None
}

/// The SHA-256 of the text, in hex.
pub fn sha256(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A number of bytes in the largest unit that fits, such as `1.5 KiB` or `10 GiB`.
pub fn size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

    let power = bytes.max(1).ilog(1024);
    let amount = bytes as f64 / 1024_f64.powi(power as i32);
    let number = format!("{amount:.1}");

    format!("{} {}", number.trim_end_matches(".0"), UNITS[power as usize])
}

/// A file's text as an editor saved it: UTF-8 with or without a BOM, or UTF-16 with one.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);

    if is_damaged {
        // Each bad sequence has become this character.
        let before_damage = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = 1 + before_damage.matches('\n').count();
        bail!("line {line} is not {}; save the file as UTF-8", encoding.name());
    }

    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(printable("é\u{1b}[2J\n\u{202e}"), "é\\u{1b}[2J\\n\\u{202e}");
    }

    #[test]
    fn a_shell_reads_a_word_back() {
        for text in ["/etc/a.conf", "a b;echo $HOME 'c' \\", ""] {
            let said =
                std::process::Command::new("sh").args(["-c", &format!("printf %s. {}", shell_word(text))]).output();
            assert_eq!(said.unwrap().stdout, format!("{text}.").as_bytes());
        }
    }

    #[test]
    fn sizes_use_the_largest_unit() {
        assert_eq!([0, 1023, 1536, 10 << 30, u64::MAX].map(size), ["0 B", "1023 B", "1.5 KiB", "10 GiB", "16 EiB"]);
    }

    #[test]
    fn decodes_what_editors_save() {
        for bytes in [&b"a\xc3\xa9"[..], b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"] {
            assert_eq!(decode(bytes).unwrap(), "aé");
        }
        assert!(decode(b"a\n\xe9").unwrap_err().to_string().starts_with("line 2 "));
    }

    #[test]
    fn bad_bytes_are_named_with_their_line_and_encoding() {
        for (bytes, cause) in [
            (&b"\xef\xbb\xbfa\n\xe9"[..], "line 2 is not UTF-8"),
            (b"\xff\xfea\0\n\0b", "line 2 is not UTF-16LE"),
            (b"\xfe\xff\xd8\0\0a", "line 1 is not UTF-16BE"),
        ] {
            assert_eq!(decode(bytes).unwrap_err().to_string(), format!("{cause}; save the file as UTF-8"));
        }
    }
}
