//! The `cloud-config:` part of the config.

use super::values::{self, Mode};
use crate::formats::yaml::{Entry, Fields, Node, Place, Value};
use crate::sys::owner::Owner;
use anyhow::Result;
use serde::{Serialize, Serializer};
use std::path::PathBuf;

/// Leaves room for the credentials within what we read of a cloud.conf.
const MOST_VALUES: usize = 512;

#[derive(Clone, Debug, Serialize)]
pub struct CloudConfig {
    pub paths: Vec<PathBuf>,
    pub mode: Mode,
    pub owner: Owner,
    pub credentials: Option<CredentialFiles>,
    #[serde(serialize_with = "masked_sections")]
    pub sections: Vec<Section>,
}

/// Only their names. They are read when cloud.conf is written, so that a fault in them stops nothing else.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct CredentialFiles {
    #[serde(flatten)]
    pub file: CredentialFile,
    pub password_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum CredentialFile {
    CloudsYaml {
        #[serde(rename = "clouds-yaml")]
        path: PathBuf,
        cloud: Option<String>,
    },
    Openrc {
        #[serde(rename = "openrc")]
        path: PathBuf,
    },
}

/// As typed. Whether cloud.conf can hold it is checked when that is written, so that it stops nothing else.
#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub subsection: Option<String>,
    pub settings: Vec<Setting>,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub values: Vec<String>,
    pub place: Place,
}

impl CloudConfig {
    pub fn read(node: Option<&Node>) -> Result<Self> {
        let fields = Fields::new(node, &["paths", "mode", "owner", "credentials", "sections"])?;
        let mut sections = Vec::new();
        for entry in fields.read("sections", Node::entries)?.unwrap_or_default() {
            read_section(entry, &mut sections)?;
        }
        let settings = sections.iter().flat_map(|section| &section.settings);
        if let Some(place) = settings.flat_map(|setting| setting.values.iter().map(|_| &setting.place)).nth(MOST_VALUES)
        {
            return Err(place.error(format!("the sections hold more than {MOST_VALUES} values")));
        }
        let paths = fields.list("paths", |node| node.convert(values::absolute_path))?;
        Ok(Self {
            paths: paths.unwrap_or_else(|| vec!["/etc/kubernetes/cloud.conf".into()]),
            mode: fields.read("mode", Node::parse)?.unwrap_or(Mode(0o600)),
            owner: fields.read("owner", Node::parse)?.unwrap_or_else(Owner::root),
            credentials: fields.read("credentials", CredentialFiles::read)?.flatten(),
            sections,
        })
    }

    /// Errs toward hiding, so that a misspelt key does not show its secret either.
    pub fn is_secret(key: &str) -> bool {
        let key = key.to_ascii_lowercase();
        let is_near = |word: &str| ["password", "secret"].iter().any(|real| strsim::osa_distance(word, real) <= 2);
        ["pass", "pwd", "secret", "token", "trust"].iter().any(|word| key.contains(word))
            || key.split(['-', '_']).any(is_near)
    }
}

impl CredentialFiles {
    fn read(node: &Node) -> Result<Option<Self>> {
        let fields = Fields::new(Some(node), &["clouds-yaml", "cloud", "openrc", "password-file"])?;
        let filled = |key| fields.get(key).filter(|node| !node.text().is_ok_and(str::is_empty));
        // Not `convert`, which would quote a password that was typed in place of its file.
        let read_path = |node: &Node| values::absolute_path(node.text()?).map_err(|why| node.place.error(why));
        let path = |key| filled(key).map(read_path).transpose();
        let cloud = filled("cloud").map(|node| node.convert(values::one_line)).transpose()?;
        let password_file = path("password-file")?;
        let file = match (path("clouds-yaml")?, path("openrc")?) {
            (Some(path), None) => CredentialFile::CloudsYaml { path, cloud },
            (None, Some(path)) if cloud.is_none() => CredentialFile::Openrc { path },
            (None, Some(_)) => return Err(node.place.error("`cloud` goes with `clouds-yaml`, not with `openrc`")),
            (None, None) if cloud.is_none() && password_file.is_none() => return Ok(None),
            _ => return Err(node.place.error("credentials need exactly one of `clouds-yaml` and `openrc`")),
        };
        Ok(Some(Self { file, password_file }))
    }
}

/// A subsection is written as `Name "sub":`, or as a map inside its section.
fn read_section(entry: &Entry, sections: &mut Vec<Section>) -> Result<()> {
    let quoted_part = entry
        .key
        .split_once(' ')
        .and_then(|(name, rest)| Some((name, rest.trim().strip_prefix('"')?.strip_suffix('"')?)));
    let (name, subsection) =
        quoted_part.map_or((entry.key.as_str(), None), |(name, subsection)| (name, Some(subsection)));
    let mut add = |subsection: Option<&str>, entries: Vec<&Entry>| -> Result<()> {
        entries.windows(2).try_for_each(|pair| refuse_cut_secret(pair[0], pair[1]))?;
        let mut settings: Vec<Setting> = entries.into_iter().map(read_setting).collect::<Result<_>>()?;
        settings.retain(|setting| setting.values.iter().any(|value| !value.is_empty()));
        if !settings.is_empty() {
            sections.push(Section { name: name.into(), subsection: subsection.map(Into::into), settings });
        }
        Ok(())
    };
    let is_nested = |entry: &&Entry| subsection.is_none() && matches!(entry.node.value, Value::Map(_));
    let (nested, own): (Vec<&Entry>, _) = entry.node.entries()?.iter().partition(is_nested);
    add(subsection, own)?;
    nested.into_iter().try_for_each(|entry| add(Some(&entry.key), entry.node.entries()?.iter().collect()))
}

/// Inside braces a comma ends a value, and the rest of it becomes a key with none.
fn refuse_cut_secret(secret: &Entry, next: &Entry) -> Result<()> {
    let is_rest = matches!(next.node.value, Value::Empty) && next.place == secret.place;
    if is_rest && CloudConfig::is_secret(&secret.key) && !secret.node.is_unset() {
        return Err(secret.place.error(
            "a comma may have cut this secret short; put it in single quotes, or remove the empty key after it",
        ));
    }
    Ok(())
}

fn read_setting(entry: &Entry) -> Result<Setting> {
    let values = entry.node.items().iter().map(|item| item.text().map(Into::into)).collect::<Result<_>>()?;
    Ok(Setting { key: entry.key.clone(), values, place: entry.place.clone() })
}

fn masked_sections<S: Serializer>(sections: &[Section], serializer: S) -> Result<S::Ok, S::Error> {
    let setting = |Setting { key, values, .. }: &Setting| match &values[..] {
        _ if CloudConfig::is_secret(key) => (key.clone(), "********".into()),
        [value] => (key.clone(), value.as_str().into()),
        values => (key.clone(), values.into()),
    };
    serializer.collect_map(sections.iter().map(|section| {
        let title =
            section.subsection.as_ref().map_or(section.name.clone(), |sub| format!("{} \"{sub}\"", section.name));
        (title, section.settings.iter().map(setting).collect::<serde_json::Map<_, _>>())
    }))
}
