//! The `cloud-config.credentials:` part of the config.

use crate::config::{field, values};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;

/// The names of the files that hold the credentials.
///
/// The files are read when cloud.conf is written, so that a fault in them stops nothing else.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct CredentialFiles {
    #[serde(flatten)]
    pub file: CredentialFile,
    /// Holds the password or secret, where `file` lacks it.
    pub password_file: Option<PathBuf>,
}

/// The file that holds the login.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum CredentialFile {
    /// A clouds.yaml, and which cloud in it. With none named, it must hold only one.
    CloudsYaml {
        #[serde(rename = "clouds-yaml")]
        path: PathBuf,
        cloud: Option<String>,
    },
    /// A shell script that sets the `OS_*` variables.
    Openrc {
        #[serde(rename = "openrc")]
        path: PathBuf,
    },
}

/// The keys as they are written, in any combination. An empty text counts as not given.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Keys {
    /// A clouds.yaml. Give either this or openrc.
    #[serde(deserialize_with = "file_name")]
    clouds_yaml: Option<PathBuf>,
    /// Which cloud of that clouds.yaml, if it has several.
    #[serde(deserialize_with = "cloud_name")]
    cloud: Option<String>,
    /// A shell script that sets the OS_* variables.
    #[serde(deserialize_with = "file_name")]
    openrc: Option<PathBuf>,
    /// A file with the password or secret, where the other file lacks it.
    #[serde(deserialize_with = "file_name")]
    password_file: Option<PathBuf>,
}

/// Reads `credentials`. None if no key is given.
pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<CredentialFiles>, D::Error> {
    let Keys { clouds_yaml, cloud, openrc, password_file } = Keys::deserialize(input)?;

    let file = match (clouds_yaml, openrc) {
        (Some(path), None) => CredentialFile::CloudsYaml { path, cloud },
        (None, Some(path)) if cloud.is_none() => CredentialFile::Openrc { path },
        (None, Some(_)) => return Err(D::Error::custom("`cloud` goes with `clouds-yaml`, not with `openrc`")),
        (None, None) if cloud.is_none() && password_file.is_none() => return Ok(None),
        _ => return Err(D::Error::custom("credentials need exactly one of `clouds-yaml` and `openrc`")),
    };

    Ok(Some(CredentialFiles { file, password_file }))
}

/// Reads the name of a file. It does not use `field`, which would quote a password that was typed in place of its file.
fn file_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    let text = String::deserialize(input)?;
    if text.is_empty() {
        return Ok(None);
    }

    values::absolute_path(&text).map(Some).map_err(D::Error::custom)
}

/// Reads `cloud`.
fn cloud_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let name = field::optional(input, values::one_line)?;

    Ok(name.filter(|name| !name.is_empty()))
}
