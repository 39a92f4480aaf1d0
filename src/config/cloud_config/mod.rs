//! The `cloud-config:` part of the config.

mod credentials;
mod sections;

pub use credentials::{CredentialFile, CredentialFiles};
pub use sections::{Section, Setting, read_sections};

use super::{Mode, field, values};
use crate::sys::owner::Owner;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;

/// A key that holds one of these is taken to name a secret.
const SECRET_PARTS: [&str; 5] = ["pass", "pwd", "secret", "token", "trust"];
/// So is a key with a word that is within `MOST_TYPOS` of one of these.
const SECRET_WORDS: [&str; 2] = ["password", "secret"];
const MOST_TYPOS: usize = 2;

/// What goes into cloud.conf, and where that is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct CloudConfig {
    /// Where `boot` writes the file.
    #[serde(deserialize_with = "paths")]
    #[cfg_attr(test, schemars(with = "Vec<crate::config::schema::AbsolutePath>"))]
    pub paths: Vec<PathBuf>,
    /// The file's mode, in octal.
    pub mode: Mode,
    /// The file's owner, as user:group.
    #[serde(deserialize_with = "field::parsed")]
    pub owner: Owner,
    /// The files that hold the login. Without it, cloud.conf has no credentials.
    #[serde(deserialize_with = "credentials::deserialize")]
    #[cfg_attr(test, schemars(with = "Option<credentials::Keys>"))]
    pub credentials: Option<CredentialFiles>,
    /// Anything else for cloud.conf: a map from each section to its keys.
    // Each setting keeps its line, so `read_sections` fills this in, and not serde.
    #[serde(serialize_with = "sections::serialize_masked", deserialize_with = "sections::skip")]
    #[cfg_attr(test, schemars(with = "crate::config::schema::Sections"))]
    pub sections: Vec<Section>,
}

impl Default for CloudConfig {
    fn default() -> Self {
        Self {
            paths: vec!["/etc/kubernetes/cloud.conf".into()],
            mode: Mode(0o600),
            owner: Owner::root(),
            credentials: None,
            sections: Vec::new(),
        }
    }
}

impl CloudConfig {
    /// Whether the value of this key must not be shown.
    ///
    /// It errs toward hiding, so that a misspelt key does not show its secret either.
    pub fn is_secret(key: &str) -> bool {
        let key = key.to_ascii_lowercase();

        SECRET_PARTS.iter().any(|part| key.contains(part)) || key.split(['-', '_']).any(is_misspelt_secret)
    }
}

/// Whether `word` is nearly one of `SECRET_WORDS`.
fn is_misspelt_secret(word: &str) -> bool {
    SECRET_WORDS.iter().any(|real| strsim::osa_distance(word, real) <= MOST_TYPOS)
}

/// Reads `paths`.
fn paths<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    field::list(input, values::absolute_path)
}
