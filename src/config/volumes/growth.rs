//! A volume's `grow`, which is a boolean or one more word.

use crate::config::field;
use crate::formats::yaml;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// What grows when a volume's disk is extended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    /// `false`
    Nothing,
    /// `true`: the filesystem, and an encrypted mapping below it.
    Filesystem,
    /// `partition`: first its partition, and then those.
    Partition,
}

impl From<bool> for Growth {
    fn from(grows: bool) -> Self {
        if grows { Self::Filesystem } else { Self::Nothing }
    }
}

impl Serialize for Growth {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nothing => output.serialize_bool(false),
            Self::Filesystem => output.serialize_bool(true),
            Self::Partition => output.serialize_str("partition"),
        }
    }
}

impl<'de> Deserialize<'de> for Growth {
    /// A boolean is text in YAML, and a real one where it is stored.
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(input)? {
            Value::String(text) => text,
            other => other.to_string(),
        };

        if text.eq_ignore_ascii_case("partition") {
            return Ok(Self::Partition);
        }
        yaml::boolean(&text).map(Self::from).ok_or_else(|| field::refusal(&text, "expected true, false or partition"))
    }
}
