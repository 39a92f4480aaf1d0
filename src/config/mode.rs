//! File modes.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::str::FromStr;

/// Every permission bit, with setuid, setgid and sticky.
const ALL_BITS: u32 = 0o7777;
const NOT_OCTAL: &str =
    "expected an octal mode such as \"0700\"; if a tool made a decimal number of it, put it in quotes";
const LOOKS_DECIMAL: &str =
    "this looks like a mode that a tool turned into decimal; write it in quotes with a leading 0";

/// The permission bits of a file. They are always written in octal, with or without the leading zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode(pub u32);

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        let bits = u32::from_str_radix(digits, 8).map_err(|_| NOT_OCTAL)?;
        if digits.len() < 3 || bits > ALL_BITS {
            return Err(NOT_OCTAL);
        }

        // What YAML tools make of an unquoted 0644, 0755 and the like: 420, 416, 432, 436, 511.
        if !text.starts_with('0') && matches!(bits, 0o256 | 0o420 | 0o416 | 0o432 | 0o436 | 0o504 | 0o511) {
            return Err(LOOKS_DECIMAL);
        }

        Ok(Self(bits))
    }
}

impl Serialize for Mode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:04o}", self.0))
    }
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        super::field::parsed(input)
    }
}
