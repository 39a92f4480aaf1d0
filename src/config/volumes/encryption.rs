//! A volume's `encryption`: where its key comes from. The key itself is never in the config.

use crate::config::field;
use crate::config::values::{absolute_path, one_line};
use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;

/// Where the key of a LUKS container comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "Keys", into = "Keys")]
pub enum KeySource {
    /// All the bytes of this file.
    File(PathBuf),
    /// All that this program prints, when it is run with these arguments.
    Command { program: String, arguments: Vec<String> },
    /// A new one each time that the volume is opened, which nobody keeps.
    Random,
}

/// `encryption` as it is written.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Keys {
    /// The file that holds the key.
    #[serde(deserialize_with = "read_file", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::config::schema::AbsolutePath>"))]
    key_file: Option<PathBuf>,
    /// A program that prints the key, and its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    key_command: Option<Vec<String>>,
    /// Only `random`: a new key at each boot. It needs `disposable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::config::schema::RandomKey>"))]
    key: Option<String>,
}

fn read_file<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    // Not `field::optional`, whose error would quote a key that someone has put here.
    let Some(text) = Option::<String>::deserialize(input)? else { return Ok(None) };

    absolute_path(&text).map(Some).map_err(|why| field::refusal("key-file", why))
}

impl TryFrom<Keys> for KeySource {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        match (keys.key_file, keys.key_command, keys.key) {
            (Some(path), None, None) => Ok(Self::File(path)),
            (None, Some(words), None) => command(&words),
            (None, None, Some(word)) if word.eq_ignore_ascii_case("random") => Ok(Self::Random),
            (None, None, Some(_)) => {
                Err("`key` can only be `random`; the config is no place for a key, so use `key-file` or `key-command`")
            }
            _ => Err("`encryption` needs exactly one of `key-file`, `key-command` and `key: random`"),
        }
    }
}

fn command(words: &[String]) -> Result<KeySource, &'static str> {
    let [program, arguments @ ..] = words else { return Err("`key-command` needs a program") };

    let is_path = absolute_path(program).is_ok();
    let is_name = program.starts_with(|c: char| c.is_ascii_alphanumeric()) && !program.contains('/');
    if program.contains(' ') || one_line(program).is_err() || !(is_path || is_name) {
        return Err("`key-command` is a list that starts with a program's name or its absolute path, \
                    such as [sh, -c, \"clevis decrypt </etc/key.jwe\"]");
    }

    Ok(KeySource::Command { program: program.clone(), arguments: arguments.to_vec() })
}

impl From<KeySource> for Keys {
    fn from(source: KeySource) -> Self {
        match source {
            KeySource::File(path) => Self { key_file: Some(path), ..Self::default() },
            KeySource::Command { program, arguments } => {
                Self { key_command: Some([vec![program], arguments].concat()), ..Self::default() }
            }
            KeySource::Random => Self { key: Some("random".into()), ..Self::default() },
        }
    }
}
