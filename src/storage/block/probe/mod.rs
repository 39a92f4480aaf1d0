//! What a disk holds. Everything here only reads.
//!
//! libblkid is asked first (`signature`). If it recognises nothing, that does not yet prove the disk blank, so parts of
//! it are read (`places` and `sample`) and searched for what is left of earlier use (`magic`).

mod emptiness;
mod labels;
mod magic;
mod noise;
mod places;
mod sample;
mod signature;
mod superblock;

pub use emptiness::Emptiness;
pub use labels::{Labels, labels, labels_of};
pub use magic::Remnant;
pub use noise::is_noise_at_both_ends;
pub use signature::{Foreign, Signature, Table, look_up};
pub use superblock::{Superblock, little_endian};
#[cfg(any(test, feature = "fuzzing"))]
pub use {emptiness::fuzz::emptiness, superblock::fuzz::superblock};

use crate::text::{printable, size};
use std::fmt;
use std::fs::File;

/// What was found on a disk or a partition.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// No signature, and only zeros in every place that was read.
    Blank,
    /// One sound filesystem and nothing else. `kind` is libblkid's name for its type.
    Filesystem { kind: String, uuid: Option<String> },
    /// A partition table, LVM, LUKS, RAID, swap, or several at once.
    Signature(Foreign),
    /// A backup superblock or header, where the first one is gone.
    Remnant { what: Remnant, offset: u64 },
    /// Nothing that can be recognised, but not only zeros. `offset` is the first other byte that was seen.
    Data { offset: u64 },
    /// A read failed for this reason, so nothing is known.
    Unreadable(String),
}

impl Content {
    /// Probes a device of `length` bytes. Any error makes it unreadable, and never blank.
    pub fn read(device: &File, length: u64) -> Self {
        match look_up(device) {
            Err(error) => Self::Unreadable(format!("{error:#}")),
            Ok(Some(Signature::Filesystem { kind, uuid })) => Self::Filesystem { kind, uuid },
            Ok(Some(Signature::Other { foreign, .. })) => Self::Signature(foreign),
            // libblkid says the same of a disk that it could not read, or that holds something newer than itself.
            Ok(None) => sample::examine(device, length),
        }
    }

    /// The word for it in JSON output.
    pub fn json_name(&self) -> &'static str {
        match self {
            Self::Blank => "blank",
            Self::Filesystem { .. } => "filesystem",
            Self::Signature(_) | Self::Remnant { .. } => "signature",
            Self::Data { .. } => "data",
            Self::Unreadable(_) => "unreadable",
        }
    }
}

/// The rest of a sentence that starts with "it", such as "is blank".
impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blank => f.write_str("is blank"),
            Self::Filesystem { kind, .. } => write!(f, "holds a filesystem of type {}", printable(kind)),
            Self::Signature(foreign) => write!(f, "holds {foreign}"),
            Self::Remnant { what, offset } => write!(f, "holds {what} at {}, so it has been in use", size(*offset)),
            Self::Data { offset } => write!(f, "holds unrecognised data, first seen at {}", size(*offset)),
            Self::Unreadable(why) => write!(f, "cannot be read ({why})"),
        }
    }
}
