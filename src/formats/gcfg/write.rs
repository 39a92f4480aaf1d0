//! Writes cloud.conf so that gcfg reads every value back unchanged.

use crate::config::CloudConfig;
use crate::text::{joined, quoted};
use anyhow::{Result, bail};

/// A cloud.conf that is being put together. Sections and keys keep the order in which they were added.
///
/// As in gcfg, the letter case of a section's name or a key does not count, but that of a subsection does.
#[derive(Default)]
pub struct Document {
    sections: Vec<Section>,
}

struct Section {
    name: String,
    subsection: Option<String>,
    lines: Vec<Line>,
}

/// One `key = value`.
struct Line {
    key: String,
    value: String,
}

impl Document {
    /// Adds a setting to the section `name`, or fails if cloud.conf cannot carry it.
    ///
    /// A key that is added twice is written twice, which is how gcfg takes a list.
    pub fn add(&mut self, name: &str, subsection: Option<&str>, key: &str, value: &str) -> Result<()> {
        check_name(name)?;
        check_name(key)?;
        if let Some(subsection) = subsection
            && (subsection.is_empty() || subsection.contains(char::is_control))
        {
            bail!("a subsection of [{name}] needs a name without control characters");
        }
        if value.contains(['\0', '\r']) {
            bail!("the value of {key} holds a NUL or a carriage return, which cloud.conf cannot carry");
        }

        let line = Line { key: key.to_owned(), value: value.to_owned() };
        if let Some(section) = self.section_mut(name, subsection) {
            section.lines.push(line);
        } else {
            let subsection = subsection.map(str::to_owned);
            self.sections.push(Section { name: name.to_owned(), subsection, lines: vec![line] });
        }
        Ok(())
    }

    /// The last value of a key in the section `name`, outside its subsections.
    pub fn get(&self, name: &str, key: &str) -> Option<&str> {
        let section = self.sections.iter().find(|section| section.is_named(name, None))?;
        let line = section.lines.iter().rfind(|line| line.key.eq_ignore_ascii_case(key))?;

        Some(&line.value)
    }

    /// Changes every value of a key in the section `name`. A key that is not there is not added.
    pub fn replace(&mut self, name: &str, key: &str, value: &str) {
        let Some(section) = self.section_mut(name, None) else { return };

        for line in &mut section.lines {
            if line.key.eq_ignore_ascii_case(key) {
                line.value = value.to_owned();
            }
        }
    }

    /// Whether any key is one whose value must be kept secret.
    pub fn holds_secret(&self) -> bool {
        let mut lines = self.sections.iter().flat_map(|section| &section.lines);

        lines.any(|line| CloudConfig::is_secret(&line.key))
    }

    /// The text of the file.
    pub fn render(&self) -> String {
        joined(self.sections.iter().map(Section::render), "\n")
    }

    fn section_mut(&mut self, name: &str, subsection: Option<&str>) -> Option<&mut Section> {
        self.sections.iter_mut().find(|section| section.is_named(name, subsection))
    }
}

impl Section {
    fn is_named(&self, name: &str, subsection: Option<&str>) -> bool {
        self.name.eq_ignore_ascii_case(name) && self.subsection.as_deref() == subsection
    }

    fn render(&self) -> String {
        let mut text = match &self.subsection {
            Some(subsection) => format!("[{} {}]\n", self.name, quote(subsection)),
            None => format!("[{}]\n", self.name),
        };

        for Line { key, value } in &self.lines {
            text += &format!("{key} = {}\n", quote(value));
        }
        text
    }
}

/// Fails unless gcfg takes this as the name of a section or a key.
fn check_name(name: &str) -> Result<()> {
    let starts_with_letter = name.starts_with(|c: char| c.is_ascii_alphabetic());
    let has_only_allowed = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');

    if !starts_with_letter || !has_only_allowed {
        bail!("{} would be a syntax error in cloud.conf, where names hold only letters, digits and `-`", quoted(name));
    }
    Ok(())
}

/// Puts a value in quotes, without which a `#` or `;` would cut it short. gcfg knows only these four escapes.
fn quote(value: &str) -> String {
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\t', "\\t");

    format!("\"{escaped}\"")
}

/// Hides the secrets in a text that `Document::render` wrote.
pub fn mask(text: &str) -> String {
    let mut masked = String::new();

    for line in text.lines() {
        match line.split_once(" = ") {
            Some((key, _)) if CloudConfig::is_secret(key) => masked += &format!("{key} = \"********\""),
            _ => masked += line,
        }
        masked.push('\n');
    }

    masked
}
