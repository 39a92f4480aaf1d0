//! Writes cloud.conf so that every value reads back unchanged.

use crate::config::CloudConfig;
use crate::text::quoted;
use anyhow::{Result, bail};

#[derive(Default)]
pub struct Document(Vec<Section>);

struct Section {
    name: String,
    subsection: Option<String>,
    settings: Vec<(String, String)>,
}

impl Section {
    fn is(&self, name: &str, subsection: Option<&str>) -> bool {
        self.name.eq_ignore_ascii_case(name) && self.subsection.as_deref() == subsection
    }
}

impl Document {
    /// A key that is added twice is written twice, which is how gcfg takes a list.
    pub fn add(&mut self, name: &str, subsection: Option<&str>, key: &str, value: &str) -> Result<()> {
        check_name(name)?;
        check_name(key)?;
        if subsection.is_some_and(|subsection| subsection.is_empty() || subsection.contains(char::is_control)) {
            bail!("a subsection of [{name}] needs a name without control characters");
        }
        if value.contains(['\0', '\r']) {
            bail!("the value of {key} holds a NUL or a carriage return, which cloud.conf cannot carry");
        }
        let setting = (key.to_owned(), value.to_owned());
        match self.0.iter_mut().find(|section| section.is(name, subsection)) {
            Some(section) => section.settings.push(setting),
            None => self.0.push(Section {
                name: name.into(),
                subsection: subsection.map(Into::into),
                settings: vec![setting],
            }),
        }
        Ok(())
    }

    pub fn get(&self, name: &str, key: &str) -> Option<&str> {
        let section = self.0.iter().find(|section| section.is(name, None))?;
        section.settings.iter().rfind(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    pub fn replace(&mut self, name: &str, key: &str, value: &str) {
        let settings =
            self.0.iter_mut().filter(|section| section.is(name, None)).flat_map(|section| &mut section.settings);
        settings.filter(|(other, _)| other.eq_ignore_ascii_case(key)).for_each(|(_, old)| *old = value.into());
    }

    pub fn holds_secret(&self) -> bool {
        self.0.iter().flat_map(|section| &section.settings).any(|(key, _)| CloudConfig::is_secret(key))
    }

    pub fn render(&self) -> String {
        let section = |Section { name, subsection, settings }: &Section| {
            let subsection =
                subsection.as_ref().map(|subsection| format!(" {}", quote(subsection))).unwrap_or_default();
            let lines: String = settings.iter().map(|(key, value)| format!("{key} = {}\n", quote(value))).collect();
            format!("[{name}{subsection}]\n{lines}")
        };
        crate::text::joined(self.0.iter().map(section), "\n")
    }
}

fn check_name(name: &str) -> Result<()> {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        bail!("{} would be a syntax error in cloud.conf, where names hold only letters, digits and `-`", quoted(name));
    }
    Ok(())
}

/// Unquoted, a `#` or `;` would cut the value short. These four are the only escapes that gcfg knows.
fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\t', "\\t"))
}

/// Hides the secrets in a document that `render` wrote.
pub fn mask(text: &str) -> String {
    let line = |line: &str| match line.split_once(" = ") {
        Some((key, _)) if CloudConfig::is_secret(key) => format!("{key} = \"********\"\n"),
        _ => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}
