//! Text for people, and text from them.

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};
use std::fmt::Display;

/// Whether it could steer a terminal, turn a line around or forge a log line.
pub fn steers(c: char) -> bool {
    let is_bidi = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || is_bidi || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

/// Spells out whatever steers.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Outside text as evidence in a message: printable, quoted and of bounded length.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 120;
    let shown: String = text.chars().take(LONGEST).collect();
    format!("\"{}{}\"", printable(&shown), if shown.len() < text.len() { "..." } else { "" })
}

/// One word of a command that a person will paste into a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The message for a word that is none of `words`.
pub fn expected_one_of(words: &[&str]) -> String {
    format!("expected one of {}", words.join(", "))
}

/// The error of an enum's `FromStr`, for strum's `parse_err_fn`.
pub fn unknown_word<Words: strum::VariantNames>(_typed: &str) -> String {
    expected_one_of(Words::VARIANTS)
}

pub fn nearest<'a>(typed: &str, known: &[&'a str]) -> &'a str {
    // No known word is that long, and the comparison is slow.
    let typed = typed.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&typed, &candidate.to_lowercase());
    known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

/// In hex.
pub fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog(1024);
    let number = format!("{:.1}", bytes as f64 / 1024_f64.powi(power as i32));
    format!("{} {}", number.trim_end_matches(".0"), units[power as usize])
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
