//! The `cloud-config.sections:` part of the config, whose keys are cloud.conf's and not ours.

use super::CloudConfig;
use crate::formats::yaml::{Entry, Node, Place, Value};
use anyhow::Result;
use serde::de::IgnoredAny;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serializer};

/// The most values in all sections. It leaves room for the credentials within what we read of a cloud.conf.
const MOST_VALUES: usize = 512;

/// One section of cloud.conf, as typed.
///
/// Whether cloud.conf can hold it is checked when that is written, so that it stops nothing else.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub subsection: Option<String>,
    pub settings: Vec<Setting>,
}

/// One key of a section. cloud.conf repeats the key for each value.
#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub values: Vec<String>,
    /// Where the config has it, for later messages.
    pub place: Place,
}

/// Reads the value of `sections`. Settings and sections that are empty are left out.
pub fn read_sections(written: &Node) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for entry in written.entries()? {
        sections.extend(read_with_subsections(entry)?);
    }
    sections.retain(|section| !section.settings.is_empty());

    refuse_too_many_values(&sections)?;
    Ok(sections)
}

/// Reads a section and then its subsections. A subsection is written as `Name "sub":`, or as a map inside its section.
fn read_with_subsections(section: &Entry) -> Result<Vec<Section>> {
    let (name, subsection) = split_title(&section.key);

    let mut own = Vec::new();
    let mut nested = Vec::new();
    for entry in section.node.entries()? {
        if subsection.is_none() && matches!(entry.node.value, Value::Map(_)) {
            nested.push(entry);
        } else {
            own.push(entry);
        }
    }

    let mut sections = vec![Section::read(name, subsection, &own)?];
    for inner in nested {
        let entries: Vec<&Entry> = inner.node.entries()?.iter().collect();
        sections.push(Section::read(name, Some(&inner.key), &entries)?);
    }

    Ok(sections)
}

/// Splits `Name "sub"` into its two names. Any other title is a name alone.
fn split_title(title: &str) -> (&str, Option<&str>) {
    if let Some((name, rest)) = title.split_once(' ')
        && let Some(after_quote) = rest.trim().strip_prefix('"')
        && let Some(subsection) = after_quote.strip_suffix('"')
    {
        return (name, Some(subsection));
    }

    (title, None)
}

impl Section {
    /// The section that holds `entries`, less those that have no value.
    fn read(name: &str, subsection: Option<&str>, entries: &[&Entry]) -> Result<Self> {
        for pair in entries.windows(2) {
            refuse_cut_secret(pair[0], pair[1])?;
        }

        let mut settings = Vec::new();
        for entry in entries {
            let setting = Setting::read(entry)?;
            if setting.values.iter().any(|value| !value.is_empty()) {
                settings.push(setting);
            }
        }

        Ok(Self { name: name.into(), subsection: subsection.map(String::from), settings })
    }

    /// The name as cloud.conf has it between brackets.
    fn title(&self) -> String {
        match &self.subsection {
            Some(subsection) => format!("{} \"{subsection}\"", self.name),
            None => self.name.clone(),
        }
    }
}

impl Setting {
    /// Reads a key with one value or a list of them.
    fn read(entry: &Entry) -> Result<Self> {
        let mut values = Vec::new();
        for item in entry.node.items() {
            values.push(item.text()?.to_owned());
        }

        Ok(Self { key: entry.key.clone(), values, place: entry.place.clone() })
    }

    /// The values as they may be shown.
    fn masked(&self) -> serde_json::Value {
        if CloudConfig::is_secret(&self.key) {
            return "********".into();
        }

        match self.values.as_slice() {
            [value] => value.as_str().into(),
            values => values.into(),
        }
    }
}

/// Refuses a secret that is followed, on its own line, by a key with no value.
///
/// Inside braces a comma ends a value, and the rest of it becomes such a key.
fn refuse_cut_secret(entry: &Entry, next: &Entry) -> Result<()> {
    let holds_secret = CloudConfig::is_secret(&entry.key) && !entry.node.is_unset();
    let next_may_be_its_rest = matches!(next.node.value, Value::Empty) && next.place.is_on_the_line_of(&entry.place);

    if holds_secret && next_may_be_its_rest {
        return Err(entry.place.error(
            "a comma may have cut this secret short; put it in single quotes, or remove the empty key after it",
        ));
    }

    Ok(())
}

/// Fails at the setting that goes past `MOST_VALUES`.
fn refuse_too_many_values(sections: &[Section]) -> Result<()> {
    let mut count = 0;

    for setting in sections.iter().flat_map(|section| &section.settings) {
        count += setting.values.len();
        if count > MOST_VALUES {
            return Err(setting.place.error(format!("the sections hold more than {MOST_VALUES} values")));
        }
    }

    Ok(())
}

/// Makes serde accept the key `sections` and pass over its value, which is for `read_sections`.
pub fn skip<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Section>, D::Error> {
    IgnoredAny::deserialize(input)?;

    Ok(Vec::new())
}

/// Writes the sections as the config has them, with each secret masked.
pub fn serialize_masked<S: Serializer>(sections: &[Section], serializer: S) -> Result<S::Ok, S::Error> {
    let mut by_title = serializer.serialize_map(Some(sections.len()))?;

    for section in sections {
        let mut settings = serde_json::Map::new();
        for setting in &section.settings {
            settings.insert(setting.key.clone(), setting.masked());
        }
        by_title.serialize_entry(&section.title(), &settings)?;
    }

    by_title.end()
}
