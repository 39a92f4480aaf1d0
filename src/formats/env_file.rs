//! Reads and writes files for systemd's `EnvironmentFile=`.

use std::iter::Peekable;
use std::str::Chars;

/// The characters that need a backslash inside double quotes, for systemd and for `sh`.
const SPECIAL_IN_DOUBLE_QUOTES: &str = "\"\\`$";

/// The part of a file that is still to be read.
type Input<'a> = Peekable<Chars<'a>>;

/// Writes one line that systemd and `sh` read alike. Characters that systemd would reject become spaces.
pub fn assignment(name: &str, value: &str) -> String {
    if !value.is_empty() && value.chars().all(needs_no_quotes) {
        return format!("{name}={value}\n");
    }

    let mut escaped = String::new();
    for c in value.chars() {
        if SPECIAL_IN_DOUBLE_QUOTES.contains(c) {
            escaped.push('\\');
            escaped.push(c);
        } else if c.is_control() || is_noncharacter(c) {
            escaped.push(' ');
        } else {
            escaped.push(c);
        }
    }

    format!("{name}=\"{escaped}\"\n")
}

fn needs_no_quotes(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_./:".contains(c)
}

/// Whether Unicode reserves the code point as never being a character. systemd takes such text for invalid UTF-8.
fn is_noncharacter(c: char) -> bool {
    let is_last_of_a_plane = u32::from(c) & 0xfffe == 0xfffe;

    is_last_of_a_plane || matches!(c, '\u{fdd0}'..='\u{fdef}')
}

/// Reads the names and values in order, by the rules in systemd.exec(5). A line without `=` is skipped.
pub fn parse(text: &str) -> Vec<(String, String)> {
    let mut input = text.chars().peekable();
    let mut assignments = Vec::new();

    while let Some(&first) = input.peek() {
        if first.is_ascii_whitespace() {
            input.next();
        } else if first == '#' || first == ';' {
            while input.next_if(|&c| !ends_line(c)).is_some() {}
        } else if let Some(name) = read_name(&mut input) {
            assignments.push((name, read_value(&mut input)));
        }
    }

    assignments
}

fn ends_line(c: char) -> bool {
    c == '\n' || c == '\r'
}

/// Reads a name and the `=` after it. None if the line ends first.
fn read_name(input: &mut Input) -> Option<String> {
    let mut name = String::new();

    loop {
        match input.next()? {
            '=' => return Some(name.trim_end().to_owned()),
            c if ends_line(c) => return None,
            c => name.push(c),
        }
    }
}

/// Reads what follows the `=`. Quotes count only until the first character that is outside them.
fn read_value(input: &mut Input) -> String {
    let mut value = String::new();

    while let Some(c) = input.next_if(|&c| matches!(c, ' ' | '\t' | '\'' | '"')) {
        match c {
            '\'' => read_single_quoted(input, &mut value),
            '"' => read_double_quoted(input, &mut value),
            _ => {}
        }
    }
    read_unquoted(input, &mut value);

    value
}

/// Adds everything up to the closing quote to `value`.
fn read_single_quoted(input: &mut Input, value: &mut String) {
    while let Some(c) = input.next()
        && c != '\''
    {
        value.push(c);
    }
}

/// Adds everything up to the closing quote to `value`. A backslash that escapes nothing is kept.
fn read_double_quoted(input: &mut Input, value: &mut String) {
    while let Some(c) = input.next()
        && c != '"'
    {
        if c != '\\' {
            value.push(c);
        } else if let Some(escaped) = input.next_if(|&next| SPECIAL_IN_DOUBLE_QUOTES.contains(next)) {
            value.push(escaped);
        } else if input.next_if_eq(&'\n').is_none() {
            value.push('\\');
        }
    }
}

/// Adds the rest of the line to `value`, without the spaces at its end. A backslash at the end joins the next line.
fn read_unquoted(input: &mut Input, value: &mut String) {
    let mut length_without_spaces = value.len();

    while let Some(c) = input.next()
        && !ends_line(c)
    {
        if c != '\\' {
            value.push(c);
        } else if let Some(escaped) = input.next()
            && !ends_line(escaped)
        {
            value.push(escaped);
        }

        if c != ' ' && c != '\t' {
            length_without_spaces = value.len();
        }
    }

    value.truncate(length_without_spaces);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_files_as_people_write_them() {
        let text = "# A=comment\r\n  B = two words  \r\nno value\nC=\"--x=\\\"y\\\" \\\n--z\"\nD='a\\b'\nE=--l=\"a b\" \\\n c\nF=";
        let expected = [("B", "two words"), ("C", "--x=\"y\" --z"), ("D", "a\\b"), ("E", "--l=\"a b\"  c"), ("F", "")];
        assert_eq!(parse(text), expected.map(|(name, value)| (name.into(), value.into())));
    }

    #[test]
    fn any_value_reaches_the_shell_and_our_parser_as_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        let values: Vec<String> = (0..300).map(|_| crate::testing::awkward_text(&mut rng)).collect();
        let script: String = values.iter().map(|value| assignment("V", value) + "printf '%s\\n' \"$V\"\n").collect();
        let shell = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        let expected: Vec<String> =
            values.iter().map(|value| value.replace(|c: char| c.is_control() || c == '\u{ffff}', " ")).collect();
        assert_eq!(String::from_utf8(shell.stdout).unwrap().lines().collect::<Vec<_>>(), expected);
        assert_eq!(parse(&script).into_iter().map(|(_, value)| value).collect::<Vec<_>>(), expected);
    }
}
