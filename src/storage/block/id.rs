//! A volume ID, whole or as much of it as fits a 20-character serial.

use crate::uuid::{self, Uuid};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

const SHORT: usize = 20;

/// In lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct VolumeId(String);

impl VolumeId {
    /// A serial is an ID only in the two shapes that Nova's take.
    pub fn from_serial(text: &str) -> Option<Self> {
        (matches!(text.len(), SHORT | 36) && uuid::is_prefix(text)).then(|| Self(text.to_ascii_lowercase()))
    }

    pub fn short(&self) -> &str {
        &self.0[..SHORT]
    }

    pub fn short_of(uuid: &Uuid) -> &str {
        &uuid.as_str()[..SHORT]
    }

    pub fn full(&self) -> Option<Uuid> {
        Uuid::parse(&self.0)
    }

    /// Whether the two agree as far as both go.
    pub fn matches(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }
}

impl From<Uuid> for VolumeId {
    fn from(uuid: Uuid) -> Self {
        Self(uuid.as_str().to_owned())
    }
}

impl FromStr for VolumeId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_serial(text)
            .or_else(|| Uuid::from_hex(text).map(Self::from))
            .ok_or("expected a volume ID: 36 characters, 32 hex digits or the first 20 characters")
    }
}

impl TryFrom<String> for VolumeId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
