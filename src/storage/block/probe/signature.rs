//! What libblkid recognises on a disk.

use anyhow::{Context, Result};
use blkid::prober::{ProbeState, Prober};
use blkid::{PartitionsFlags, SuperblocksFlags};
use std::fmt;
use std::fs::File;
use std::os::fd::AsRawFd;

/// Something that libblkid recognises. `kind` is its one-word name, such as `ext4`, `gpt` or `several`.
pub enum Signature {
    /// One sound filesystem, and nothing else.
    Filesystem { kind: String, uuid: Option<String> },
    /// Anything else.
    Other { kind: String, foreign: Foreign },
}

/// A signature that is not that of one sound filesystem, so that the disk can be neither mounted nor formatted.
#[derive(Clone, Debug, PartialEq)]
pub enum Foreign {
    /// A partition table, and nothing else.
    PartitionTable(Table),
    /// A partition table, and another signature on the same disk.
    BesideTable(Box<Foreign>, Table),
    /// An LVM physical volume.
    Lvm,
    /// A LUKS container.
    Luks,
    /// A member of a RAID array.
    Raid,
    /// Swap space.
    Swap,
    /// Any other, by libblkid's name for it.
    Other(String),
    /// A superblock of this type whose checksum is wrong.
    Damaged(String),
    /// The signatures of several filesystems at once.
    Several,
    /// One that libblkid sees, and does not name.
    Unnamed,
}

/// The type of a partition table.
#[derive(Clone, Debug, PartialEq)]
pub enum Table {
    Gpt,
    Mbr,
    /// Any other, by libblkid's name for it.
    Other(String),
}

/// Asks libblkid what a device holds. None does not mean blank: it says the same of what it cannot read.
pub fn look_up(device: &File) -> Result<Option<Signature>> {
    let prober = prober_for(device)?;
    let signature = match prober.do_safe_probe().context("libblkid failed")? {
        ProbeState::NothingDetected => return Ok(None),
        ProbeState::Ambivalent => Signature::Other { kind: "several".into(), foreign: Foreign::Several },
        _ => found_by(&prober),
    };
    Ok(Some(signature))
}

/// A prober that looks for superblocks and for partition tables.
pub(super) fn prober_for(device: &File) -> Result<Prober> {
    let mut prober = Prober::new()?;
    prober.set_device(device.as_raw_fd(), 0, None).context("libblkid cannot use it")?;

    // Without BADCSUM, a damaged superblock would count as none.
    prober.enable_superblocks(true)?;
    prober.set_superblocks_flags(
        SuperblocksFlags::TYPE
            | SuperblocksFlags::UUID
            | SuperblocksFlags::LABEL
            | SuperblocksFlags::USAGE
            | SuperblocksFlags::BADCSUM,
    )?;

    // Without FORCE_GPT, so would a backup GPT.
    prober.enable_partitions(true)?;
    prober.set_partitions_flags(PartitionsFlags::FORCE_GPT)?;
    Ok(prober)
}

/// The signature that a prober has found.
fn found_by(prober: &Prober) -> Signature {
    let value = |name: &str| prober.lookup_value(name).ok();
    let is_damaged = value("SBBADCSUM").is_some();
    let is_filesystem = value("USAGE").as_deref() == Some("filesystem");

    match (value("TYPE"), value("PTTYPE")) {
        (Some(kind), _) if is_damaged => Signature::Other { foreign: Foreign::Damaged(kind.clone()), kind },
        (Some(kind), None) if is_filesystem => Signature::Filesystem { kind, uuid: value("UUID") },
        (Some(kind), None) => Signature::Other { foreign: Foreign::named(&kind), kind },
        (Some(kind), Some(table)) => {
            let foreign = Foreign::BesideTable(Box::new(Foreign::named(&kind)), Table::named(&table));
            Signature::Other { kind: "several".into(), foreign }
        }
        (None, Some(table)) => Signature::Other { foreign: Foreign::PartitionTable(Table::named(&table)), kind: table },
        (None, None) => Signature::Other { kind: "unknown".into(), foreign: Foreign::Unnamed },
    }
}

impl Foreign {
    /// The one that libblkid's `TYPE` names.
    fn named(kind: &str) -> Self {
        match kind {
            "LVM2_member" => Self::Lvm,
            "crypto_LUKS" => Self::Luks,
            "linux_raid_member" => Self::Raid,
            "swap" => Self::Swap,
            _ => Self::Other(kind.into()),
        }
    }

    /// The disk's partition table, whether it is alone or beside another signature.
    pub fn partition_table(&self) -> Option<&Table> {
        match self {
            Self::PartitionTable(table) | Self::BesideTable(_, table) => Some(table),
            _ => None,
        }
    }
}

impl Table {
    /// The one that libblkid's `PTTYPE` names. `PMBR` is the protective MBR that goes with a GPT.
    fn named(kind: &str) -> Self {
        match kind {
            "gpt" | "PMBR" => Self::Gpt,
            "dos" => Self::Mbr,
            _ => Self::Other(kind.into()),
        }
    }
}

/// The words that follow "it holds", such as "a LUKS container".
impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PartitionTable(table) => write!(f, "{table}"),
            Self::BesideTable(other, table) => write!(f, "both {other} and {table}"),
            Self::Lvm => f.write_str("an LVM physical volume"),
            Self::Luks => f.write_str("a LUKS container"),
            Self::Raid => f.write_str("a member of a RAID array"),
            Self::Swap => f.write_str("swap space"),
            Self::Other(kind) => write!(f, "the signature of {kind}"),
            Self::Damaged(kind) => write!(f, "a damaged {kind} superblock"),
            Self::Several => f.write_str("the signatures of several filesystems at once"),
            Self::Unnamed => f.write_str("a signature that libblkid does not name"),
        }
    }
}

/// Its name with an article, such as "a GPT partition table".
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpt => f.write_str("a GPT partition table"),
            Self::Mbr => f.write_str("an MBR partition table"),
            Self::Other(kind) => write!(f, "a partition table of type {kind}"),
        }
    }
}
