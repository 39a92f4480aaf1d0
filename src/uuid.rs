//! Instance and volume IDs.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Hyphenated and in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Uuid(String);

/// Whether `text` is how a hyphenated UUID starts.
pub fn is_prefix(text: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if matches!(at, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() <= 36 && text.bytes().enumerate().all(fits)
}

impl Uuid {
    pub fn parse(text: &str) -> Option<Self> {
        (text.len() == 36 && is_prefix(text)).then(|| Self(text.to_ascii_lowercase()))
    }

    /// From 32 hex digits.
    pub fn from_hex(hex: &str) -> Option<Self> {
        let groups = [hex.get(..8)?, hex.get(8..12)?, hex.get(12..16)?, hex.get(16..20)?, hex.get(20..)?];
        Self::parse(&groups.join("-"))
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let hyphen = |at: usize| if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" };
        Self(bytes.iter().enumerate().map(|(at, byte)| format!("{}{byte:02x}", hyphen(at))).collect())
    }

    /// All zeros or all ones: what firmware and templates hold when they have no ID.
    pub fn is_placeholder(&self) -> bool {
        b"0f".iter().any(|&digit| self.0.bytes().all(|byte| byte == digit || byte == b'-'))
    }

    /// With the bytes of each of the first three fields reversed.
    pub fn byte_swapped(&self) -> Self {
        let swap = |field: &str| (0..field.len()).step_by(2).rev().map(|at| &field[at..at + 2]).collect::<String>();
        Self(format!("{}-{}-{}{}", swap(&self.0[..8]), swap(&self.0[9..13]), swap(&self.0[14..18]), &self.0[18..]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Uuid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a UUID")
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
