//! Small values that the config and the command line share.

use crate::formats::yaml::look_alike;
use serde::{Deserialize, Serialize, Serializer};
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

/// The kernel's limit for a path.
const LONGEST_LINE: usize = 4096;

pub fn one_line(text: &str) -> Result<String, &'static str> {
    if text.len() > LONGEST_LINE {
        return Err("is longer than 4 KiB");
    }
    // Pasted into a path or a region, a look-alike would name another one, and nobody could see why.
    let flaw = text.contains(char::is_control).then_some("holds a control character").or(look_alike(text));
    flaw.map_or_else(|| Ok(text.to_owned()), Err)
}

pub fn absolute_path(text: &str) -> Result<PathBuf, &'static str> {
    let path: PathBuf = Path::new(&one_line(text)?).components().collect();
    if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
        return Err("expected an absolute path without `..`");
    }
    if path.parent().is_none() { Err("expected a path below /") } else { Ok(path) }
}

/// Always octal, with or without the leading zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode(pub u32);

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        let mode = u32::from_str_radix(digits, 8).ok().filter(|&mode| mode <= 0o7777 && digits.len() >= 3);
        match mode
            .ok_or("expected an octal mode such as \"0700\"; if a tool made a decimal number of it, put it in quotes")?
        {
            // What YAML tools make of an unquoted 0644, 0755 and the like: 420, 416, 432, 436, 511.
            mode if !text.starts_with('0') && matches!(mode, 0o256 | 0o420 | 0o416 | 0o432 | 0o436 | 0o504 | 0o511) => {
                Err("this looks like a mode that a tool turned into decimal; write it in quotes with a leading 0")
            }
            mode => Ok(Self(mode)),
        }
    }
}

impl Serialize for Mode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:04o}", self.0))
    }
}

/// A Nova device tag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Tag(String);

impl Tag {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Tag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fits = (1..=60).contains(&text.chars().count()) && !text.contains([',', '/']);
        if fits {
            Ok(Self(text.into()))
        } else {
            Err("a Nova device tag has 1 to 60 characters, and no comma or slash")
        }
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
