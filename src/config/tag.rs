//! Nova's device tags.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Nova's limit, in characters.
const LONGEST: usize = 60;

/// A Nova device tag: the name that a volume was given when it was attached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Tag(String);

impl Tag {
    /// A tag that no disk can have, for a volume that is not yet read.
    pub(super) const PLACEHOLDER: Self = Self(String::new());

    /// The tag as Nova has it. It may hold control characters, which `Display` spells out.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Tag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() || text.chars().count() > LONGEST || text.contains([',', '/']) {
            return Err("a Nova device tag has 1 to 60 characters, and no comma or slash");
        }

        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for Tag {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::text::printable(&self.0))
    }
}
