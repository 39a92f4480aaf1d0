//! Files for systemd's `EnvironmentFile=`.

use std::iter::Peekable;
use std::str::Chars;

const SPECIAL_IN_DOUBLE_QUOTES: &str = "\"\\`$";

/// One line that systemd and `sh` read alike. Characters that systemd would reject become spaces.
pub fn assignment(name: &str, value: &str) -> String {
    let is_noncharacter = |c: char| matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe;
    if !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c)) {
        return format!("{name}={value}\n");
    }
    let escape = |c: char| match c {
        _ if SPECIAL_IN_DOUBLE_QUOTES.contains(c) => format!("\\{c}"),
        _ if c.is_control() || is_noncharacter(c) => " ".into(),
        _ => c.to_string(),
    };
    format!("{name}=\"{}\"\n", value.chars().map(escape).collect::<String>())
}

/// The assignments in order, by the rules in systemd.exec(5).
pub fn parse(text: &str) -> Vec<(String, String)> {
    let mut chars = text.chars().peekable();
    let mut assignments = Vec::new();
    while chars.peek().is_some() {
        while chars.next_if(char::is_ascii_whitespace).is_some() {}
        let is_comment = matches!(chars.peek(), Some('#' | ';'));
        let name: String =
            std::iter::from_fn(|| chars.next_if(|&c| !ends_line(c) && (is_comment || c != '='))).collect();
        if chars.next() == Some('=') {
            assignments.push((name.trim_end().to_owned(), value(&mut chars)));
        }
    }
    assignments
}

fn ends_line(c: char) -> bool {
    c == '\n' || c == '\r'
}

fn value(chars: &mut Peekable<Chars>) -> String {
    let mut value = String::new();
    // Quotes count only until the first bare character.
    while let Some(c) = chars.next_if(|c| " \t'\"".contains(*c)) {
        if c == '\'' {
            value.extend(chars.by_ref().take_while(|&c| c != '\''));
        } else if c == '"' {
            while let Some(c) = chars.next().filter(|&c| c != '"') {
                match chars.next_if(|&next| c == '\\' && (next == '\n' || SPECIAL_IN_DOUBLE_QUOTES.contains(next))) {
                    Some('\n') => {}
                    escaped => value.push(escaped.unwrap_or(c)),
                }
            }
        }
    }
    let mut length = value.len();
    while let Some(c) = chars.next().filter(|&c| !ends_line(c)) {
        value.extend(if c == '\\' { chars.next().filter(|&c| !ends_line(c)) } else { Some(c) });
        if c != ' ' && c != '\t' {
            length = value.len();
        }
    }
    value.truncate(length);
    value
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
