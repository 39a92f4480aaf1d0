//! What a source says, under clouds.yaml's names and before any of it is judged.

use crate::sys::Host;
use anyhow::{Result, anyhow};
use std::collections::BTreeMap;
use std::fmt::Display;

/// Far above Keystone's limit for a password, and the kernel's for a path.
pub const LONGEST_VALUE: usize = 8 << 10;
pub const TOO_LONG: &str = "is longer than 8 KiB";
pub const PROMPTED: &str = "is asked for at a prompt, so the file does not hold it";
const HORIZON_PLACEHOLDERS: [&str; 2] = ["$OS_PASSWORD_INPUT", "${OS_PASSWORD_INPUT}"];

#[derive(Clone)]
pub struct Item {
    /// Or why it cannot be known, which matters only if it is needed.
    pub value: Result<String, &'static str>,
    pub origin: String,
}

#[derive(Clone, Copy)]
pub enum Spelling {
    Yaml,
    Variables,
}

pub struct Given {
    pub source: String,
    pub files: Host,
    /// Whether a person's shell is behind it, with a home and a working directory.
    pub is_interactive: bool,
    pub warnings: Vec<String>,
    spelling: Spelling,
    items: BTreeMap<String, Item>,
}

impl Given {
    pub fn new(source: &str, spelling: Spelling, files: Host) -> Self {
        let (warnings, items) = Default::default();
        Self { source: source.into(), files, is_interactive: false, warnings, spelling, items }
    }

    /// An empty value counts as unset.
    pub fn set(&mut self, key: &str, item: Item) {
        if item.value.as_deref() != Ok("") {
            self.items.insert(key.into(), item);
        }
    }

    pub fn set_variable(&mut self, name: &str, item: Item) {
        if let Some(key) = name.strip_prefix("OS_").filter(|key| !key.contains(char::is_lowercase)) {
            self.set(&key.to_ascii_lowercase(), item);
        }
    }

    pub fn item(&self, key: &str) -> Option<&Item> {
        self.items.get(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.items.contains_key(key)
    }

    /// The first of these keys that is set.
    pub fn first<'k>(&self, keys: &[&'k str]) -> Option<&'k str> {
        keys.iter().copied().find(|key| self.has(key))
    }

    /// A value that a message may quote. One that spans lines may have swallowed a secret.
    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        match self.value(key).map_err(|why| self.error(key, why))? {
            Some(text) if text.contains(char::is_control) => {
                Err(self.error(key, "holds a line break or another control character; is a quote left open?"))
            }
            text => Ok(text),
        }
    }

    pub fn secret(&self, key: &str) -> Result<Option<&str>> {
        let refuse = |why: &str| Err(self.error(key, format!("{why}\n{}", self.how_to_supply(key))));
        match self.value(key) {
            Err(why) => refuse(why),
            Ok(Some(text)) if HORIZON_PLACEHOLDERS.contains(&text) => {
                refuse("is Horizon's $OS_PASSWORD_INPUT placeholder, not a password")
            }
            Ok(Some(text)) if text.contains(['\0', '\r']) => {
                Err(self.error(key, "holds a NUL or a carriage return, which cloud.conf cannot carry"))
            }
            Ok(text) => Ok(text),
        }
    }

    fn value(&self, key: &str) -> Result<Option<&str>, &'static str> {
        match self.item(key).map(|item| &item.value) {
            None => Ok(None),
            Some(Ok(text)) if text.len() > LONGEST_VALUE => Err(TOO_LONG),
            Some(Ok(text)) => Ok(Some(text)),
            Some(Err(why)) => Err(why),
        }
    }

    pub fn how_to_supply(&self, secret_key: &str) -> String {
        let variable = variable(secret_key);
        match (self.is_interactive, self.spelling) {
            (true, Spelling::Variables) => format!("export {variable} with the real value"),
            (true, Spelling::Yaml) => format!("put it in secure.yaml, or export {variable} and add --from-env"),
            (false, _) => "put it in a file of its own, and name that as cloud-config.credentials.password-file".into(),
        }
    }

    /// The key as its source spells it.
    pub fn name(&self, key: &str) -> String {
        match self.spelling {
            Spelling::Yaml => key.into(),
            Spelling::Variables => variable(key),
        }
    }

    pub fn error(&self, key: &str, what: impl Display) -> anyhow::Error {
        anyhow!("{}: {} {what}", self.item(key).map_or(&self.source, |item| &item.origin), self.name(key))
    }

    pub fn missing(&self, keys: &[&str], hint: impl Display) -> anyhow::Error {
        let names = crate::text::joined(keys.iter().map(|key| self.name(key)), " or ");
        anyhow!("{} has no {names}\n{hint}", self.source)
    }
}

fn variable(key: &str) -> String {
    format!("OS_{}", key.to_ascii_uppercase())
}
