//! Reads cloud.conf as Go's gcfg 1.2.3 does, but carries on after a fault so that all of them can be told.
//!
//! A fault never quotes the file: a line that does not parse may be the rest of a password.

use anyhow::{Result, bail};
use std::iter::Peekable;
use std::str::Chars;

const MOST_SETTINGS: usize = 1024;
/// Each setting carries a copy of its section's name.
pub const LONGEST_HEADER: usize = 2048;

#[derive(Debug, Default)]
pub struct Parsed {
    pub has_bom: bool,
    pub settings: Vec<Setting>,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug, Default)]
pub struct Setting {
    pub line: usize,
    /// In lower case, as is the key.
    pub section: String,
    pub subsection: Option<String>,
    pub key: String,
    /// None for a key with no `=`.
    pub value: Option<String>,
    /// A `#` or `;` with no space around it ended the value.
    pub is_cut: bool,
}

#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub what: &'static str,
}

pub const BAD_NAME: &str = "a name may hold only letters, digits and `-`";

impl Parsed {
    /// The last one wins, and an empty one is as good as none.
    pub fn global(&self, key: &str) -> Option<&str> {
        let setting = self.settings.iter().rfind(|setting| setting.is_global() && setting.key == key)?;
        setting.value.as_deref().filter(|value| !value.is_empty())
    }

    pub fn is_accepted(&self) -> bool {
        !self.has_bom && self.faults.is_empty()
    }
}

impl Setting {
    pub fn is_global(&self) -> bool {
        self.section == "global" && self.subsection.is_none()
    }
}

/// Fails only past our own limits, which gcfg does not have.
pub fn parse(bytes: &[u8]) -> Result<Parsed> {
    let rest = bytes.strip_prefix(b"\xef\xbb\xbf");
    let mut parsed = Parsed { has_bom: rest.is_some(), ..Parsed::default() };
    let bytes = rest.unwrap_or(bytes);
    if let Some(at) = bytes.split(|&b| b == b'\n').position(|line| line.contains(&0) || str::from_utf8(line).is_err()) {
        parsed.faults.push(Fault { line: at + 1, what: "it is not UTF-8, or holds a NUL" });
        return Ok(parsed);
    }
    let mut scanner = Scanner { chars: str::from_utf8(bytes).unwrap_or_default().chars().peekable(), line: 1 };
    let mut section = Setting::default();
    while scanner.chars.peek().is_some() {
        let line = scanner.line;
        let result = if scanner.is_at_end() {
            Ok(())
        } else if scanner.take('[') {
            scanner.header(&mut section)
        } else {
            scanner.setting(Setting { line, ..section.clone() }, &mut parsed.settings)
        };
        parsed.faults.extend(result.err().map(|what| Fault { line, what }));
        while scanner.chars.next().is_some_and(|c| c != '\n') {}
        scanner.line += 1;
        if parsed.settings.len() > MOST_SETTINGS {
            bail!("it has more than {MOST_SETTINGS} settings");
        }
        if section.section.len() + section.subsection.as_ref().map_or(0, String::len) > LONGEST_HEADER {
            bail!("the section in line {line} has a name of more than {LONGEST_HEADER} bytes");
        }
    }
    Ok(parsed)
}

struct Scanner<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

fn is_space(c: &char) -> bool {
    matches!(c, ' ' | '\t' | '\r')
}

impl Scanner<'_> {
    fn after_spaces(&mut self) -> Option<char> {
        while self.chars.next_if(is_space).is_some() {}
        self.chars.peek().copied()
    }

    fn take(&mut self, wanted: char) -> bool {
        self.after_spaces() == Some(wanted) && self.chars.next().is_some()
    }

    fn is_at_end(&mut self) -> bool {
        matches!(self.after_spaces(), None | Some('\n' | '#' | ';'))
    }

    /// It takes in `_` and `.`, so that the caller can say what was meant.
    fn name(&mut self) -> Result<String, &'static str> {
        self.after_spaces().filter(|c| c.is_alphabetic()).ok_or("expected `[Section]` or `key = value`")?;
        let chars = std::iter::from_fn(|| self.chars.next_if(|&c| c.is_alphanumeric() || "-_.".contains(c)));
        Ok(chars.collect::<String>().to_lowercase())
    }

    fn header(&mut self, section: &mut Setting) -> Result<(), &'static str> {
        (section.section, section.subsection) = (self.name()?, None);
        if self.take('"') {
            section.subsection = Some(self.quoted(&[('\\', '\\'), ('"', '"')])?);
        }
        match () {
            () if section.section.contains(['_', '.']) => Err(BAD_NAME),
            () if section.subsection.as_deref() == Some("") => Err("a subsection needs a name"),
            () if self.take(']') && self.is_at_end() => Ok(()),
            () => Err("expected `[Section]` or `[Section \"name\"]` alone on the line"),
        }
    }

    fn setting(&mut self, mut setting: Setting, settings: &mut Vec<Setting>) -> Result<(), &'static str> {
        setting.key = self.name()?;
        if self.take('=') {
            self.value(&mut setting)?;
        } else if !self.is_at_end() {
            return Err("expected `=` after the key");
        }
        settings.push(setting.clone());
        match () {
            () if setting.key.contains(['_', '.']) => Err(BAD_NAME),
            () if setting.section.is_empty() => Err("a key comes before the first `[Section]`"),
            () => Ok(()),
        }
    }

    fn value(&mut self, setting: &mut Setting) -> Result<(), &'static str> {
        let (mut value, mut kept, mut ends_in_word) = (String::new(), 0, true);
        self.after_spaces();
        while let Some(c) = self.chars.next_if(|c| !matches!(c, '\n' | '#' | ';')) {
            match c {
                '"' => value += &self.quoted(&[('\\', '\\'), ('"', '"'), ('n', '\n'), ('t', '\t')])?,
                '\\' => value.extend(self.bare_escape()?),
                _ => value.push(c),
            }
            ends_in_word = c != '"' && !is_space(&c);
            if !is_space(&c) {
                kept = value.len();
            }
        }
        value.truncate(kept);
        let is_at_comment = self.chars.next_if(|&c| c != '\n').is_some();
        let goes_on = self.chars.peek().is_some_and(|c| !c.is_whitespace());
        setting.is_cut = is_at_comment && ends_in_word && (goes_on || !value.is_empty());
        setting.value = Some(value.replace('\r', ""));
        Ok(())
    }

    /// After a backslash outside quotes: a quote, or nothing where the value goes on in the next line.
    fn bare_escape(&mut self) -> Result<Option<char>, &'static str> {
        self.chars.next_if_eq(&'\r');
        match self.chars.next_if(|c| matches!(c, '\n' | '"')) {
            Some('\n') => {
                self.line += 1;
                Ok(None)
            }
            None => Err("a backslash outside double quotes must end the line"),
            quote => Ok(quote),
        }
    }

    /// After the opening quote.
    fn quoted(&mut self, escapes: &[(char, char)]) -> Result<String, &'static str> {
        let mut text = String::new();
        loop {
            match self.chars.next_if(|&c| c != '\n').ok_or("a double quote is not closed")? {
                '"' => return Ok(text),
                '\\' => {
                    let known = escapes.iter().find(|(letter, _)| self.chars.next_if_eq(letter).is_some());
                    text.push(known.ok_or("a backslash starts an escape that gcfg does not know")?.1);
                }
                c => text.push(c),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_out_as_go_sees_them() {
        for (written, read, is_cut) in [
            ("plain  words \r", "plain  words", false),
            ("\" a#b \"c ; note", " a#b c", false),
            ("'a'\\\"b\\\n c", "'a'\"b c", false),
            ("\"\\\\\\n\\t\"#note", "\\\n\t", false),
            ("ab#cd", "ab", true),
            ("ab;", "ab", true),
            ("#abcd", "", true),
            ("# to be filled in", "", false),
        ] {
            let parsed = parse(format!("[ GLOBAL ]\nPassword = {written}\n").as_bytes()).unwrap();
            let setting = &parsed.settings[0];
            assert!(parsed.is_accepted() && setting.is_global(), "{written}");
            assert_eq!((&*setting.key, setting.value.as_deref(), setting.is_cut), ("password", Some(read), is_cut));
        }
    }

    #[test]
    fn every_fault_is_told_with_its_line() {
        let text = "a=1\n[G]\nb_c=1\nd=x\\\ny\ne=\"x\nf=\\\\\ng=\"\\r\"\n[G \"\"]\n[G] x\nh: 1\n9=1\nok";
        let lines: Vec<usize> = parse(text.as_bytes()).unwrap().faults.iter().map(|fault| fault.line).collect();
        assert_eq!(lines, [1, 3, 6, 7, 8, 9, 10, 11, 12]);
        assert_eq!(parse(b"[G]\n# \xff\n").unwrap().faults[0].line, 2);
    }

    #[test]
    fn reads_back_whatever_novanode_writes() {
        let (mut rng, (_dir, host)) = (fastrand::Rng::with_seed(1), crate::testing::host_with(&[]));
        for value in (0..1000).map(|_| crate::testing::awkward_text(&mut rng) + "x") {
            let yaml = crate::formats::yaml::emit(
                &serde_json::json!({"cloud-config": {"sections": {"Global": {"password": value}}}}),
            );
            let document = crate::formats::yaml::parse("", yaml.as_bytes()).unwrap();
            let config = crate::config::Config::from_document(Some(&document)).unwrap();
            let written = crate::cloud_config::CloudConf::new(&host, &config, None).unwrap().text();
            assert_eq!(parse(written.as_bytes()).unwrap().global("password"), Some(&*value));
        }
    }
}
