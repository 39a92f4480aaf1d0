//! A volume ID, whole or as much of it as fits a 20-character serial.

use crate::uuid::{self, Uuid};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// How many characters of an ID virtio-blk shows.
const SHORT: usize = 20;
/// How many a whole ID has, with its hyphens.
const FULL: usize = 36;

/// A Cinder volume's ID in lower case: all 36 characters, or the first 20.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct VolumeId(String);

impl VolumeId {
    /// The ID that a disk's serial holds. A serial counts as one only in the two shapes that Nova's take.
    pub fn from_serial(text: &str) -> Option<Self> {
        if !matches!(text.len(), SHORT | FULL) || !uuid::is_prefix(text) {
            return None;
        }

        Some(Self(text.to_ascii_lowercase()))
    }

    /// The first 20 characters, which every bus shows.
    pub fn short(&self) -> &str {
        &self.0[..SHORT]
    }

    /// The ID that is only those.
    pub fn shortened(&self) -> Self {
        Self(self.short().into())
    }

    /// The hex digits in those 20 characters, as a number. It equals `short_number_of` for the whole ID.
    pub fn short_number(&self) -> u128 {
        self.short().chars().filter_map(|c| c.to_digit(16)).fold(0, |number, digit| number << 4 | u128::from(digit))
    }

    /// The same for a whole ID. udev compares a thousand of these at an event, so no text is made of them.
    pub fn short_number_of(uuid: &Uuid) -> u128 {
        const HIDDEN_DIGITS: u32 = 15;

        uuid.as_number() >> (4 * HIDDEN_DIGITS)
    }

    /// The whole ID. None if only its start is known.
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
        Self(uuid.to_string())
    }
}

impl FromStr for VolumeId {
    type Err = &'static str;

    /// Reads an ID that a person gave, who may also leave out the hyphens.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(id) = Self::from_serial(text) {
            return Ok(id);
        }

        match Uuid::from_hex(text) {
            Some(uuid) => Ok(uuid.into()),
            None => Err("expected a volume ID: 36 characters, 32 hex digits or the first 20 characters"),
        }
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
