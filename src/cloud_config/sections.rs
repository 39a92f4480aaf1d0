//! Copies the config's `sections` into cloud.conf, and checks them against what the controllers know.

use super::FILE_KEYS;
use super::keys::{self, Kind};
use crate::config::{Config, Section, Setting};
use crate::formats::gcfg::Document;
use crate::text::quoted;
use anyhow::{Result, bail};
use reqwest::Url;

/// The keys of `[Global]`, beside `FILE_KEYS`, that say how to reach the cloud and not who logs in.
const CONNECTION_KEYS: [&str; 4] = ["region", "os-endpoint-type", "tls-insecure", "cafilecontents"];

/// Whether the config sets this key in `Global`.
pub fn sets_global(config: &Config, key: &str) -> bool {
    global_settings(config).any(|setting| has_key(setting, key))
}

/// The one region that the config names, at the top or in `Global`. It is an error to name two.
pub fn region(config: &Config) -> Result<Option<&str>> {
    let mut region = config.region.as_deref();

    for setting in global_settings(config) {
        if !has_key(setting, "region") {
            continue;
        }

        for value in &setting.values {
            if let Some(first) = region
                && first != value
            {
                let which = if config.region.is_some() { "top-level" } else { "first" };
                return Err(setting.place.error(format!("this region is not the {which} one, {first}")));
            }
            region = Some(value);
        }
    }

    Ok(region)
}

/// Fails if `Global` holds any part of a login. It is called when there are credentials too.
///
/// Parts of two logins would make a third that nobody meant.
pub fn refuse_second_login(config: &Config) -> Result<()> {
    for setting in global_settings(config) {
        if is_part_of_login(setting) {
            let key = &setting.key;
            let message = format!("{key} is part of a login, and the credentials give one too; remove one of them");
            return Err(setting.place.error(message));
        }
    }
    Ok(())
}

/// Adds every setting but the region, which the caller writes. Returns the warnings.
pub fn add(document: &mut Document, config: &Config) -> Result<Vec<String>> {
    let mut warnings = Vec::new();

    for section in &config.cloud_config.sections {
        for setting in &section.settings {
            if is_global(section) && has_key(setting, "region") {
                continue;
            }

            match add_setting(document, section, setting) {
                Ok(None) => {}
                Ok(Some(warning)) => warnings.push(format!("{}: {warning}", setting.place)),
                Err(error) => return Err(setting.place.error(error)),
            }
        }
    }

    Ok(warnings)
}

/// Adds each value of a setting, and returns the warning about it, if there is one.
///
/// A key that the controllers do not know is still written, since a later release of theirs may know it.
fn add_setting(document: &mut Document, section: &Section, setting: &Setting) -> Result<Option<String>> {
    let subsection = section.subsection.as_deref();
    let key = &setting.key;
    let known = keys::look_up(&section.name, subsection, key);

    for value in &setting.values {
        if let Ok(kind) = known
            && let Err(expected) = kind.check(value)
        {
            bail!("{key} is {}, which would stop the controllers; it must be {expected}", quoted(value));
        }
        if has_key(setting, "auth-url") && Url::parse(value).is_ok_and(|url| url.authority().contains('@')) {
            bail!("{key} holds a user or a password, which would end up in logs; remove that part");
        }

        let value = if known.is_ok() { keys::with_lower_case_id(key, value) } else { value.clone() };
        document.add(&section.name, subsection, key, &value)?;
    }

    match known {
        Ok(kind) => Ok(warning_about_values(setting, kind).or_else(|| warning_about_subsection(section))),
        Err(why_it_is_ignored) => Ok(Some(why_it_is_ignored)),
    }
}

/// The warning for a known key whose values will not do what they seem to.
fn warning_about_values(setting: &Setting, kind: Kind) -> Option<String> {
    let Setting { key, values, .. } = setting;

    if kind != Kind::List && values.len() > 1 {
        return Some(format!("{key} is no list, so only its last value counts"));
    }

    // The controllers read this key as text, and not as a boolean.
    let has_other_word_for_true = values.iter().any(|value| value != "true" && keys::boolean(value) == Some(true));
    if has_key(setting, "tls-insecure") && has_other_word_for_true {
        return Some(format!("{key} has no effect unless it is exactly `true`"));
    }

    let why = values.iter().find_map(|value| keys::look_alike_in(key, value))?;
    Some(format!("{key} {why}"))
}

/// The warning for a subsection whose name is not what it looks like.
fn warning_about_subsection(section: &Section) -> Option<String> {
    let why = keys::look_alike_in("name", section.subsection.as_deref()?)?;

    Some(format!("the name of this {} {why}", section.name))
}

/// Whether a setting of `Global` says who logs in, or where.
fn is_part_of_login(setting: &Setting) -> bool {
    let is_known = keys::look_up("Global", None, &setting.key).is_ok();
    let is_about_connection = FILE_KEYS.iter().chain(&CONNECTION_KEYS).any(|key| has_key(setting, key));

    is_known && !is_about_connection
}

/// The settings in `Global` itself, without those of its subsections.
fn global_settings(config: &Config) -> impl Iterator<Item = &Setting> {
    let sections = config.cloud_config.sections.iter().filter(|section| is_global(section));

    sections.flat_map(|section| &section.settings)
}

fn is_global(section: &Section) -> bool {
    section.name.eq_ignore_ascii_case("Global") && section.subsection.is_none()
}

fn has_key(setting: &Setting, key: &str) -> bool {
    setting.key.eq_ignore_ascii_case(key)
}
