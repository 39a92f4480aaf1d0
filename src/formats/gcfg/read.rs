//! Reads cloud.conf as Go's gcfg 1.2.3 does, but carries on after a fault so that all of them can be told.
//!
//! A fault never quotes the file: a line that does not parse may be the rest of a password.

use super::scanner::Scanner;
use anyhow::{Result, bail};

const MOST_SETTINGS: usize = 1024;

/// The most bytes in the names of a section and its subsection. Each setting carries a copy of them.
pub const LONGEST_HEADER: usize = 2048;

/// The fault of a section or key with `_` or `.` in its name. Callers can tell it from others, and suggest a name.
pub const BAD_NAME: &str = "a name may hold only letters, digits and `-`";

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// All that could be read from a file, and what is wrong with it.
#[derive(Debug, Default)]
pub struct Parsed {
    /// Whether the file starts with a byte order mark, which gcfg rejects.
    pub has_bom: bool,
    pub settings: Vec<Setting>,
    pub faults: Vec<Fault>,
}

/// One `key = value`, with the section that it stands in.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// The line on which it starts.
    pub line: usize,
    /// The section's name, in lower case.
    pub section: String,
    pub subsection: Option<String>,
    /// The key, in lower case.
    pub key: String,
    /// The value, or None for a key with no `=`.
    pub value: Option<String>,
    /// Whether a `#` or `;` with no space around it ended the value, which was then probably meant to go on.
    pub is_cut: bool,
}

/// A line for which gcfg would reject the file.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    /// What is wrong, as words for a message.
    pub what: &'static str,
}

impl Parsed {
    /// The value of a key in `[Global]`. The last one wins, and an empty one is as good as none.
    pub fn global(&self, key: &str) -> Option<&str> {
        let setting = self.settings.iter().rfind(|setting| setting.is_global() && setting.key == key)?;

        setting.value.as_deref().filter(|value| !value.is_empty())
    }

    /// Whether gcfg would accept the file's syntax.
    pub fn is_accepted(&self) -> bool {
        !self.has_bom && self.faults.is_empty()
    }
}

impl Setting {
    /// Whether it stands in `[Global]` itself, and not in a subsection of it.
    pub fn is_global(&self) -> bool {
        self.section == "global" && self.subsection.is_none()
    }
}

/// Reads a file. Faults of syntax are part of the result; it fails only past our own limits, which gcfg does not have.
pub fn parse(bytes: &[u8]) -> Result<Parsed> {
    let mut parsed = Parsed { has_bom: bytes.starts_with(UTF8_BOM), ..Parsed::default() };
    let bytes = bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes);

    if let Some(line) = first_line_that_is_not_text(bytes) {
        parsed.faults.push(Fault { line, what: "it is not UTF-8, or holds a NUL" });
        return Ok(parsed);
    }

    let text = String::from_utf8_lossy(bytes);
    let mut parser = Parser { scanner: Scanner::new(&text), section: String::new(), subsection: None, parsed };
    while !parser.scanner.is_finished() {
        parser.read_line()?;
    }
    Ok(parser.parsed)
}

/// The number of the first line that is not UTF-8, or holds a NUL.
fn first_line_that_is_not_text(bytes: &[u8]) -> Option<usize> {
    for (index, line) in bytes.split(|&byte| byte == b'\n').enumerate() {
        if line.contains(&0) || str::from_utf8(line).is_err() {
            return Some(index + 1);
        }
    }
    None
}

/// A file that is being read.
struct Parser<'a> {
    scanner: Scanner<'a>,
    /// The name of the current section. It is empty before the first.
    section: String,
    subsection: Option<String>,
    parsed: Parsed,
}

impl Parser<'_> {
    /// Reads one line, together with any that continue it.
    fn read_line(&mut self) -> Result<()> {
        let line = self.scanner.line();

        let result = if self.scanner.is_at_end_of_line() {
            Ok(())
        } else if self.scanner.take('[') {
            self.read_header()
        } else {
            self.read_setting(line)
        };
        if let Err(what) = result {
            self.parsed.faults.push(Fault { line, what });
        }
        self.scanner.skip_rest_of_line();

        if self.parsed.settings.len() > MOST_SETTINGS {
            bail!("it has more than {MOST_SETTINGS} settings");
        }
        if self.section.len() + self.subsection.as_ref().map_or(0, String::len) > LONGEST_HEADER {
            bail!("the section in line {line} has a name of more than {LONGEST_HEADER} bytes");
        }
        Ok(())
    }

    /// Reads what follows a `[`. The section starts even if the rest of its header is at fault.
    fn read_header(&mut self) -> Result<(), &'static str> {
        self.section = self.scanner.name()?;
        self.subsection = None;
        if self.scanner.take('"') {
            self.subsection = Some(self.scanner.subsection()?);
        }

        if is_bad_name(&self.section) {
            return Err(BAD_NAME);
        }
        if self.subsection.as_deref() == Some("") {
            return Err("a subsection needs a name");
        }
        if !self.scanner.take(']') || !self.scanner.is_at_end_of_line() {
            return Err("expected `[Section]` or `[Section \"name\"]` alone on the line");
        }
        Ok(())
    }

    /// Reads a key and its value. The setting is kept even if its name or its place is at fault.
    fn read_setting(&mut self, line: usize) -> Result<(), &'static str> {
        let mut setting = Setting {
            line,
            section: self.section.clone(),
            subsection: self.subsection.clone(),
            key: self.scanner.name()?,
            value: None,
            is_cut: false,
        };

        if self.scanner.take('=') {
            let value = self.scanner.value()?;
            setting.value = Some(value.text);
            setting.is_cut = value.is_cut;
        } else if !self.scanner.is_at_end_of_line() {
            return Err("expected `=` after the key");
        }

        let has_bad_key = is_bad_name(&setting.key);
        self.parsed.settings.push(setting);

        if has_bad_key {
            return Err(BAD_NAME);
        }
        if self.section.is_empty() {
            return Err("a key comes before the first `[Section]`");
        }
        Ok(())
    }
}

/// Whether a name holds a character that our scanner takes in, but gcfg does not.
fn is_bad_name(name: &str) -> bool {
    name.contains(['_', '.'])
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
