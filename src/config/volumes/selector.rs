//! How the config names a volume's disks.

use crate::config::values::one_line;
use crate::config::{Tag, field};
use crate::storage::block::VolumeId;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::fmt;

/// How a volume's disk is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Selector {
    /// By its Cinder ID, which is the disk's serial.
    Id(VolumeId),
    /// By its device tag, which Nova's metadata ties to an ID, or to the address of a local disk.
    Tag(Tag),
    /// The local disks of one kind that no other volume claims.
    Local(LocalKind),
}

/// A kind of local disk.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LocalKind {
    /// The flavor's ephemeral disks, which Nova makes and labels.
    Ephemeral,
    /// Those whose model fits this pattern, with `*` and `?` as in a shell.
    Model(String),
}

impl Selector {
    /// Whether both stand for one volume. Two IDs have to agree as far as both go.
    pub fn names_the_same_volume(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Id(one), Self::Id(two)) => one.matches(two),
            _ => self == other,
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Tag(tag) => write!(f, "tag:{tag}"),
            Self::Local(LocalKind::Ephemeral) => f.write_str("local: ephemeral"),
            Self::Local(LocalKind::Model(pattern)) => write!(f, "local: {{model: {pattern}}}"),
        }
    }
}

impl<'de> Deserialize<'de> for LocalKind {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = "expected `ephemeral`, or a map such as {model: \"SAMSUNG MZ*\"}";

        let value = Value::deserialize(input)?;
        if let Some(word) = value.as_str() {
            let is_ephemeral = word.eq_ignore_ascii_case("ephemeral");
            return if is_ephemeral { Ok(Self::Ephemeral) } else { Err(field::refusal(word, EXPECTED)) };
        }

        let has_one_key = value.as_object().is_some_and(|map| map.len() == 1);
        match value["model"].as_str().map(str::trim) {
            Some(pattern) if has_one_key && !pattern.is_empty() => {
                one_line(pattern).map(Self::Model).map_err(|why| field::refusal(pattern, why))
            }
            _ => Err(D::Error::custom(EXPECTED)),
        }
    }
}
