//! File modes.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::str::FromStr;

/// Every permission bit, with setuid, setgid and sticky.
const ALL_BITS: u32 = 0o7777;
const NOT_OCTAL: &str =
    "expected an octal mode such as \"0700\"; if a tool made a decimal number of it, put it in quotes";
/// Of the three bits that the owner, the group and others each have, the one for reading.
const READ: u32 = 0o4;

/// The permission bits of a file. They are always written in octal, with or without the leading zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode(pub u32);

impl Mode {
    /// Refuses text that is valid in octal, but is more likely a mode in decimal.
    ///
    /// A YAML tool reads an unquoted `0644` as a number, and writes it back as `420`. This is apart from `FromStr`,
    /// because stored configs hold modes such as `1023` that were once accepted.
    pub(super) fn refuse_decimal(text: &str) -> Result<(), &'static str> {
        if looks_decimal(text) {
            return Err("this looks like a mode that a tool turned into decimal; write it in quotes with a leading 0");
        }

        Ok(())
    }
}

/// Whether `text` makes sense as a mode in decimal, and is not an everyday one in octal.
fn looks_decimal(text: &str) -> bool {
    if text.starts_with('0') {
        return false;
    }
    let (Ok(as_decimal), Ok(as_octal)) = (text.parse(), u32::from_str_radix(text, 8)) else { return false };

    makes_sense(as_decimal) && !is_everyday(as_octal)
}

/// Whether somebody might want this mode: the owner may read, and nobody may do what the owner may not.
fn makes_sense(bits: u32) -> bool {
    let [owner, group, others] = rights(bits);

    bits <= ALL_BITS && includes(owner, READ) && includes(owner, group) && includes(owner, others)
}

/// Whether this mode makes sense, gives others no more than the group, and lets the group read if it may do anything.
///
/// Such a mode wins where both readings make sense: `400` and `500` are meant as they stand, but `511` is 0777.
fn is_everyday(bits: u32) -> bool {
    let [_, group, others] = rights(bits);

    makes_sense(bits) && includes(group, others) && (group == 0 || includes(group, READ))
}

/// The three bits each of the owner, the group and others.
fn rights(bits: u32) -> [u32; 3] {
    [(bits >> 6) & 0o7, (bits >> 3) & 0o7, bits & 0o7]
}

/// Whether `rights` has every bit of `part`.
fn includes(rights: u32, part: u32) -> bool {
    rights & part == part
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        let bits = u32::from_str_radix(digits, 8).map_err(|_| NOT_OCTAL)?;
        if digits.len() < 3 || bits > ALL_BITS {
            return Err(NOT_OCTAL);
        }

        Ok(Self(bits))
    }
}

impl Serialize for Mode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = format!("{:04o}", self.0);

        // What `config check` prints has to be a valid config.
        if looks_decimal(&text) { format!("0{text}").serialize(serializer) } else { text.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        super::field::parsed(input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str) -> Result<Mode, &'static str> {
        Mode::refuse_decimal(text)?;
        text.parse()
    }

    #[test]
    fn a_mode_in_decimal_passes_only_where_it_is_an_everyday_mode_in_octal() {
        let passing: Vec<u32> =
            (0..=0o1777).filter(|&bits| makes_sense(bits) && written(&bits.to_string()).is_ok()).collect();
        assert_eq!(passing, [400, 500, 772]);
    }

    #[test]
    fn setuid_and_setgid_modes_in_decimal_are_refused() {
        for bits in [0o2700, 0o2750, 0o2755, 0o2770, 0o2775, 0o2777, 0o3770, 0o3775, 0o3777, 0o4750, 0o4755, 0o6755] {
            assert!(written(&bits.to_string()).is_err(), "{bits:o}");
        }
    }

    #[test]
    fn every_mode_whose_owner_may_read_and_write_needs_no_leading_zero() {
        for bits in (0..=ALL_BITS).filter(|bits| bits & 0o600 == 0o600 && makes_sense(*bits)) {
            assert_eq!(written(&format!("{bits:o}")), Ok(Mode(bits)), "{bits:o}");
        }
        for text in ["400", "440", "444", "500", "550", "555"] {
            assert!(written(text).is_ok(), "{text}");
        }
    }

    #[test]
    fn every_mode_is_printed_so_that_it_reads_back() {
        for mode in (0..=ALL_BITS).map(Mode) {
            let printed = serde_json::to_value(mode).unwrap();
            assert_eq!(written(printed.as_str().unwrap()), Ok(mode));
        }
    }
}
