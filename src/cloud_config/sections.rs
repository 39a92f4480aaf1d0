//! The config's `sections`, held against what the controllers know.

use crate::cloud_config::FILE_KEYS;
use crate::cloud_config::keys::{self, Kind};
use crate::config::{Config, Section, Setting};
use crate::formats::gcfg::Document;
use crate::text::quoted;
use anyhow::Result;

const CONNECTION_KEYS: [&str; 4] = ["region", "os-endpoint-type", "tls-insecure", "cafilecontents"];

fn is_global(section: &Section) -> bool {
    section.name.eq_ignore_ascii_case("Global") && section.subsection.is_none()
}

fn global(config: &Config) -> impl Iterator<Item = &Setting> {
    config.cloud_config.sections.iter().filter(|section| is_global(section)).flat_map(|section| &section.settings)
}

fn is(setting: &Setting, key: &str) -> bool {
    setting.key.eq_ignore_ascii_case(key)
}

pub fn sets_global(config: &Config, key: &str) -> bool {
    global(config).any(|setting| is(setting, key))
}

/// The one region that the config names, at the top or in `Global`.
pub fn region(config: &Config) -> Result<Option<&str>> {
    let mut region = config.region.as_deref();
    for setting in global(config).filter(|setting| is(setting, "region")) {
        for value in &setting.values {
            let first = *region.get_or_insert(value);
            if first != value {
                let which = if config.region.is_some() { "top-level" } else { "first" };
                return Err(setting.place.error(format!("this region is not the {which} one, {first}")));
            }
        }
    }
    Ok(region)
}

/// Parts of two logins would make a third that nobody meant.
pub fn refuse_second_login(config: &Config) -> Result<()> {
    let is_login = |setting: &&Setting| {
        keys::look_up("Global", None, &setting.key).is_ok()
            && !FILE_KEYS.iter().chain(&CONNECTION_KEYS).any(|key| is(setting, key))
    };
    global(config).find(is_login).map_or(Ok(()), |Setting { key, place, .. }| {
        Err(place.error(format!("{key} is part of a login, and the credentials give one too; remove one of them")))
    })
}

/// All but the region. Returns the warnings.
pub fn add(document: &mut Document, config: &Config) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for section in &config.cloud_config.sections {
        for setting in section.settings.iter().filter(|setting| !(is_global(section) && is(setting, "region"))) {
            let warning = add_setting(document, section, setting).map_err(|error| setting.place.error(error))?;
            warnings.extend(warning.map(|warning| format!("{}: {warning}", setting.place)));
        }
    }
    Ok(warnings)
}

fn add_setting(document: &mut Document, section: &Section, setting: &Setting) -> Result<Option<String>> {
    let (Section { name, subsection, .. }, Setting { key, values, .. }) = (section, setting);
    let kind = keys::look_up(name, subsection.as_deref(), key);
    for value in values {
        if let Ok(Err(expected)) = kind.as_ref().map(|kind| kind.check(value)) {
            anyhow::bail!("{key} is {}, which would stop the controllers; it must be {expected}", quoted(value));
        }
        if is(setting, "auth-url") && reqwest::Url::parse(value).is_ok_and(|url| url.authority().contains('@')) {
            anyhow::bail!("{key} holds a user or a password, which would end up in logs; remove that part");
        }
        let value = if kind.is_ok() { keys::with_lower_case_id(key, value) } else { value.clone() };
        document.add(name, subsection.as_deref(), key, &value)?;
    }
    let is_ineffective_yes = |value: &String| value != "true" && keys::boolean(value) == Some(true);
    Ok(match kind {
        Err(ignored) => Some(ignored),
        Ok(kind) if kind != Kind::List && values.len() > 1 => {
            Some(format!("{key} is no list, so only its last value counts"))
        }
        Ok(_) if is(setting, "tls-insecure") && values.iter().any(is_ineffective_yes) => {
            Some(format!("{key} has no effect unless it is exactly `true`"))
        }
        Ok(_) => None,
    })
}
