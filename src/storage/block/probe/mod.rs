//! What a disk holds. Everything here only reads.

mod magic;
mod sample;
mod signature;
mod superblock;

pub use magic::superblock_of;
pub use signature::{Signature, look_up};
pub use superblock::Superblock;
#[cfg(any(test, feature = "fuzzing"))]
pub use superblock::fuzz;

use crate::text::{printable, size};
use std::fmt;
use std::fs::File;

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Blank,
    Filesystem {
        kind: String,
        uuid: Option<String>,
    },
    /// A partition table, LVM, LUKS, RAID, swap, or several at once.
    Signature(String),
    /// A backup superblock or header, where the first one is gone.
    Remnant {
        what: &'static str,
        offset: u64,
    },
    Data {
        offset: u64,
    },
    Unreadable(String),
}

impl Content {
    pub fn read(device: &File, length: u64) -> Self {
        match look_up(device) {
            Err(error) => Self::Unreadable(format!("{error:#}")),
            Ok(Some(Signature::Filesystem { kind, uuid })) => Self::Filesystem { kind, uuid },
            Ok(Some(Signature::Other { description, .. })) => Self::Signature(description),
            // libblkid says the same of a disk that it could not read, or that holds something newer than itself.
            Ok(None) => sample::examine(device, length),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Blank => "blank",
            Self::Filesystem { .. } => "filesystem",
            Self::Signature(_) | Self::Remnant { .. } => "signature",
            Self::Data { .. } => "data",
            Self::Unreadable(_) => "unreadable",
        }
    }
}

/// Follows "it".
impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blank => f.write_str("is blank"),
            Self::Filesystem { kind, .. } => write!(f, "holds a filesystem of type {}", printable(kind)),
            Self::Signature(description) => write!(f, "holds {description}"),
            Self::Remnant { what, offset } => write!(f, "holds {what} at {}, so it has been in use", size(*offset)),
            Self::Data { offset } => write!(f, "holds unrecognised data, first seen at {}", size(*offset)),
            Self::Unreadable(why) => write!(f, "cannot be read ({why})"),
        }
    }
}
