//! Instance and volume IDs.

use serde::{Deserialize, Serialize};
use std::fmt;
use uuid::fmt::{Hyphenated, Simple};

/// A UUID that is read only in the forms that OpenStack uses, and is shown hyphenated and in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Uuid(uuid::Uuid);

impl Uuid {
    /// From 36 characters, in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(text.parse::<Hyphenated>().ok()?.into_uuid()))
    }

    /// From 32 hex digits.
    pub fn from_hex(hex: &str) -> Option<Self> {
        Some(Self(hex.parse::<Simple>().ok()?.into_uuid()))
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(uuid::Uuid::from_bytes(bytes))
    }

    /// A new random one, from the kernel.
    pub fn random() -> anyhow::Result<Self> {
        let text = fs_err::read_to_string("/proc/sys/kernel/random/uuid")?;

        Self::parse(text.trim()).ok_or_else(|| anyhow::anyhow!("the kernel gave no UUID"))
    }

    /// Whether `text` is this UUID, in any letter case.
    pub fn is_written_as(&self, text: &str) -> bool {
        Self::parse(text) == Some(*self)
    }

    pub fn as_number(&self) -> u128 {
        self.0.as_u128()
    }

    /// Whether it is all zeros or all ones, which is what firmware and templates hold when they have no ID.
    pub fn is_placeholder(&self) -> bool {
        self.0.is_nil() || self.0.is_max()
    }

    /// The same with the bytes of each of the first three fields reversed.
    pub fn byte_swapped(&self) -> Self {
        Self::from_bytes(self.0.to_bytes_le())
    }
}

/// Whether `text` is how a hyphenated UUID starts.
pub fn is_prefix(text: &str) -> bool {
    const HYPHENS: [usize; 4] = [8, 13, 18, 23];
    let fits = |(at, byte): (usize, u8)| if HYPHENS.contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() };

    text.len() <= Hyphenated::LENGTH && text.bytes().enumerate().all(fits)
}

impl TryFrom<String> for Uuid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a UUID")
    }
}

impl From<Uuid> for String {
    fn from(uuid: Uuid) -> Self {
        uuid.to_string()
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
