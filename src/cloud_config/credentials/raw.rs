//! Holds what a source of credentials says, before any of it is judged.
//!
//! Keys have clouds.yaml's names, such as `auth_url`, whatever the source. A value is checked only when it is asked
//! for, so a flaw in one that the login does not need stops nothing.

use crate::cloud_config::keys;
use crate::formats::openrc::{LET_A_SHELL_READ_IT, LONGEST_VALUE, TOO_LONG, is_known_to_a_shell};
use crate::sys::Host;
use crate::text::joined;
use anyhow::{Result, anyhow};
use std::collections::BTreeMap;
use std::fmt::Display;

/// What Horizon's openrc files have in place of the password, and people copy by mistake.
const HORIZON_PLACEHOLDERS: [&str; 2] = ["$OS_PASSWORD_INPUT", "${OS_PASSWORD_INPUT}"];

/// The value of one key.
#[derive(Clone)]
pub struct Item {
    /// The text, or why it cannot be known. The reason follows the key's name in a message.
    pub value: Result<String, &'static str>,
    /// Where it was set, such as a file and a line.
    pub origin: String,
}

/// How the source writes its keys, so that messages can do the same.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// As in `auth_url`.
    Yaml,
    /// As in `OS_AUTH_URL`.
    Variables,
}

/// The keys and values from one source.
pub struct RawCredentials {
    /// The source, as words for a message.
    pub source: String,
    /// Where the files that the values name are.
    pub files: Host,
    /// Whether a person's shell is behind it, with a home and a working directory.
    pub is_interactive: bool,
    pub warnings: Vec<String>,
    spelling: Spelling,
    items: BTreeMap<String, Item>,
}

impl RawCredentials {
    /// Credentials with no keys yet.
    pub fn new(source: &str, spelling: Spelling, files: Host) -> Self {
        Self {
            source: source.into(),
            files,
            is_interactive: false,
            warnings: Vec::new(),
            spelling,
            items: BTreeMap::new(),
        }
    }

    /// Sets a key. An empty value counts as none, and changes nothing.
    pub fn set(&mut self, key: &str, item: Item) {
        if item.value.as_deref() != Ok("") {
            self.items.insert(key.into(), item);
        }
    }

    /// A key's value and origin, unchecked.
    pub fn item(&self, key: &str) -> Option<&Item> {
        self.items.get(key)
    }

    /// Whether a key is set, even to a value that cannot be known.
    pub fn has(&self, key: &str) -> bool {
        self.items.contains_key(key)
    }

    /// The first of these keys that is set.
    pub fn first_set<'k>(&self, keys: &[&'k str]) -> Option<&'k str> {
        keys.iter().copied().find(|key| self.has(key))
    }

    /// A value that a message may quote. One that spans lines is refused, since it may have swallowed a secret.
    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        let value = self.value(key).map_err(|why| self.error(key, format!("{why}{}", way_out(why))))?;

        if value.is_some_and(|text| text.contains(char::is_control)) {
            return Err(self.error(key, "holds a line break or another control character; is a quote left open?"));
        }
        Ok(value)
    }

    /// A value that no message may quote.
    pub fn secret(&self, key: &str) -> Result<Option<&str>> {
        let secret = match self.value(key) {
            Ok(Some(secret)) => secret,
            Ok(None) => return Ok(None),
            Err(why) => return Err(self.unusable_secret(key, why)),
        };

        if HORIZON_PLACEHOLDERS.contains(&secret) {
            return Err(self.unusable_secret(key, "is Horizon's $OS_PASSWORD_INPUT placeholder, not a password"));
        }
        if secret.contains(['\0', '\r']) {
            return Err(self.error(key, "holds a NUL or a carriage return, which cloud.conf cannot carry"));
        }
        Ok(Some(secret))
    }

    /// The advice on how to give this source the secret that it lacks.
    pub fn how_to_supply(&self, secret_key: &str) -> String {
        if !self.is_interactive {
            return "put it in a file of its own, and name that as cloud-config.credentials.password-file".into();
        }

        let variable = variable_for(secret_key);
        match self.spelling {
            Spelling::Variables => format!("export {variable} with the real value"),
            Spelling::Yaml => format!("put it in secure.yaml, or export {variable} and add --from-env"),
        }
    }

    /// A key as the source spells it.
    pub fn spelled(&self, key: &str) -> String {
        match self.spelling {
            Spelling::Yaml => key.into(),
            Spelling::Variables => variable_for(key),
        }
    }

    /// An error about a key, which says where the key was set. `what` continues a sentence that starts with its name.
    pub fn error(&self, key: &str, what: impl Display) -> anyhow::Error {
        let origin = match self.item(key) {
            Some(item) => &item.origin,
            None => &self.source,
        };

        anyhow!("{origin}: {} {what}", self.spelled(key))
    }

    /// The error for a source that has none of these keys, and needs one.
    pub fn missing(&self, keys: &[&str], hint: impl Display) -> anyhow::Error {
        let names = joined(keys.iter().map(|key| self.spelled(key)), " or ");

        anyhow!("{} has no {names}\n{hint}", self.source)
    }

    /// A warning for each of these values that was probably pasted with a look-alike character in it.
    pub fn look_alike_warnings(&self, used: &[&str]) -> Vec<String> {
        let mut warnings = Vec::new();

        for (key, item) in &self.items {
            if let Ok(value) = &item.value
                && used.contains(&value.as_str())
                && let Some(why) = keys::look_alike_in(key, value)
            {
                warnings.push(self.error(key, why).to_string());
            }
        }

        warnings
    }

    /// A key's text, if it is set. The error says why the text cannot be used.
    fn value(&self, key: &str) -> Result<Option<&str>, &'static str> {
        let Some(item) = self.item(key) else { return Ok(None) };

        match &item.value {
            Ok(text) if text.len() > LONGEST_VALUE => Err(TOO_LONG),
            Ok(text) => Ok(Some(text)),
            Err(why) => Err(why),
        }
    }

    /// The error for a secret that the source names but does not hold.
    fn unusable_secret(&self, key: &str, why: &str) -> anyhow::Error {
        self.error(key, format!("{why}\n{}{}", self.how_to_supply(key), way_out(why)))
    }
}

/// A further line for the reason why a value is not known, if a shell would know it. Empty if not.
fn way_out(why: &str) -> String {
    if is_known_to_a_shell(why) { format!("\n{LET_A_SHELL_READ_IT}") } else { String::new() }
}

/// The environment variable for a key.
fn variable_for(key: &str) -> String {
    format!("OS_{}", key.to_ascii_uppercase())
}
