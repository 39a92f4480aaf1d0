//! The lines, words and specifiers of a unit file, as in systemd.syntax(7).

use std::str::Chars;

/// What a backslash means when text is split into words.
#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    /// It starts an escape as in C, such as `\n` or `\x20`. This holds in the unit file itself.
    C,
    /// It makes the next character an ordinary one. This holds in the value of a variable.
    Literal,
}

/// The lines of a unit file without its comments. A line that ends in a backslash is joined with the next.
pub fn logical_lines(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut current = String::new();

    // systemd also ends a line at a lone carriage return.
    for line in text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')) {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }

        let line = if current.is_empty() { line.trim_start() } else { line };
        current += line;

        // Two backslashes are an escaped one, and do not continue the line.
        let final_backslashes = line.len() - line.trim_end_matches('\\').len();
        if final_backslashes % 2 == 1 {
            current.pop();
            current.push(' ');
        } else {
            lines.push(std::mem::take(&mut current));
        }
    }

    lines.push(current);
    lines
}

/// Splits text at the spaces that are outside quotes, and removes the quotes and escapes.
pub fn split_words(text: &str, escapes: Escapes) -> Vec<String> {
    let mut words = Vec::new();
    // This is None between words, which differs from the empty word that `""` makes.
    let mut word: Option<String> = None;
    let mut open_quote = None;

    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if open_quote.is_none() && c.is_ascii_whitespace() {
            if let Some(finished) = word.take() {
                words.push(finished);
            }
            continue;
        }

        let word = word.get_or_insert_default();
        match c {
            '\\' => {
                if let Some(escaped) = read_escape(&mut chars, escapes) {
                    word.push(escaped);
                }
            }
            '"' | '\'' if open_quote.is_none() => open_quote = Some(c),
            '"' | '\'' if open_quote == Some(c) => open_quote = None,
            _ => word.push(c),
        }
    }

    if let Some(last) = word {
        words.push(last);
    }
    words
}

/// Reads what follows a backslash, and returns the character that it stands for. None if it is malformed.
fn read_escape(chars: &mut Chars, escapes: Escapes) -> Option<char> {
    let first = chars.next()?;
    if escapes == Escapes::Literal {
        return Some(first);
    }

    match first {
        'n' => Some('\n'),
        't' => Some('\t'),
        'r' => Some('\r'),
        's' => Some(' '),
        'x' => from_code(&take(chars, 2), 16),
        'u' => from_code(&take(chars, 4), 16),
        '0'..='3' => from_code(&format!("{first}{}", take(chars, 2)), 8),
        other => Some(other),
    }
}

/// The next `count` characters, or as many as are left.
fn take(chars: &mut Chars, count: usize) -> String {
    chars.take(count).collect()
}

/// The character with this number.
fn from_code(digits: &str, radix: u32) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}

/// Fills in the specifiers that stand for the unit's own name. k3s and RKE2 read `/etc/default/%N`.
pub fn fill_name_specifiers(text: &str, unit: &str) -> String {
    let name = unit.trim_end_matches(".service");
    let (prefix, instance) = name.split_once('@').unwrap_or((name, ""));

    // `%%` is a percent sign, and starts no specifier.
    let mut parts = Vec::new();
    for part in text.split("%%") {
        parts.push(part.replace("%n", unit).replace("%N", name).replace("%p", prefix).replace("%i", instance));
    }
    parts.join("%")
}
