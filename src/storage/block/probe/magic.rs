//! Recognises superblocks and headers that are not where libblkid looks: backups, and those of a lost partition.

use crate::config::Filesystem;
use std::fmt;

/// The unit on which every superblock and header starts.
const SECTOR: usize = 512;

/// A superblock or header that shows a disk to have been in use, though libblkid recognises nothing on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remnant {
    /// A superblock of a type that novanode itself makes. ext2 and ext3 count as ext4.
    Superblock(Filesystem),
    BtrfsSuperblock,
    GptHeader,
    LuksHeader,
    LvmLabel,
    LvmMetadata,
    RaidSuperblock,
    NtfsBootSector,
    ExfatBootSector,
    FatBootSector,
    F2fsSuperblock,
    ZfsUberblock,
    BlueStoreLabel,
}

/// Its name with an article, such as "a LUKS header".
impl fmt::Display for Remnant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Superblock(Filesystem::Ext4) => "an ext2, ext3 or ext4 superblock",
            Self::Superblock(Filesystem::Xfs) => "an XFS superblock",
            Self::BtrfsSuperblock => "a Btrfs superblock",
            Self::GptHeader => "a GPT header",
            Self::LuksHeader => "a LUKS header",
            Self::LvmLabel => "an LVM label",
            Self::LvmMetadata => "LVM metadata",
            Self::RaidSuperblock => "a RAID superblock",
            Self::NtfsBootSector => "an NTFS boot sector",
            Self::ExfatBootSector => "an exFAT boot sector",
            Self::FatBootSector => "a FAT boot sector",
            Self::F2fsSuperblock => "an F2FS superblock",
            Self::ZfsUberblock => "a ZFS uberblock",
            Self::BlueStoreLabel => "a Ceph BlueStore label",
        })
    }
}

/// An offset within a sector, the bytes there, and what they show. Each is long enough that noise does not match it.
const MAGICS: [(usize, &[u8], Remnant); 15] = [
    (0, b"XFSB\0\0", Remnant::Superblock(Filesystem::Xfs)),
    (0, b"XFSB\0\x01\0\0", Remnant::Superblock(Filesystem::Xfs)),
    (64, b"_BHRfS_M", Remnant::BtrfsSuperblock),
    (0, b"EFI PART", Remnant::GptHeader),
    (0, b"LUKS\xba\xbe", Remnant::LuksHeader),
    (0, b"SKUL\xba\xbe", Remnant::LuksHeader),
    (0, b"LABELONE", Remnant::LvmLabel),
    (4, b" LVM2 x[5A%r0N*>", Remnant::LvmMetadata),
    (0, b"\xfc\x4e\x2b\xa9\x01\0\0\0", Remnant::RaidSuperblock),
    (3, b"NTFS    ", Remnant::NtfsBootSector),
    (3, b"EXFAT   ", Remnant::ExfatBootSector),
    (82, b"FAT32   ", Remnant::FatBootSector),
    (0, b"\x10\x20\xf5\xf2\x01\0", Remnant::F2fsSuperblock),
    (0, b"\x0c\xb1\xba\0\0\0\0\0", Remnant::ZfsUberblock),
    (0, b"bluestore block device", Remnant::BlueStoreLabel),
];

/// The first remnant in `bytes`, and its offset there. `bytes` has to start on a sector.
pub fn find(bytes: &[u8]) -> Option<(u64, Remnant)> {
    let (sectors, _partial) = bytes.as_chunks::<SECTOR>();
    for (index, sector) in sectors.iter().enumerate() {
        if let Some(remnant) = recognise(sector) {
            return Some(((index * SECTOR) as u64, remnant));
        }
    }
    None
}

/// The remnant that starts in this sector.
fn recognise(sector: &[u8; SECTOR]) -> Option<Remnant> {
    for (offset, magic, remnant) in MAGICS {
        if sector[offset..].starts_with(magic) {
            return Some(remnant);
        }
    }

    if is_ext_superblock(sector) { Some(Remnant::Superblock(Filesystem::Ext4)) } else { None }
}

/// Whether this is ext's. Its magic has only two bytes, so the block size and the revision must be in range too.
fn is_ext_superblock(sector: &[u8; SECTOR]) -> bool {
    let has_magic = sector[56..58] == [0x53, 0xef];
    let has_valid_block_size = matches!(sector[24..28], [0..=6, 0, 0, 0]);
    let has_valid_revision = matches!(sector[76..80], [0..=1, 0, 0, 0]);
    has_magic && has_valid_block_size && has_valid_revision
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xfs_is_known_at_every_block_size() {
        for power in 9..=16 {
            let mut sector = [0; 512];
            sector[..8].copy_from_slice(&[*b"XFSB", (1_u32 << power).to_be_bytes()].concat());
            assert_eq!(find(&sector), Some((0, Remnant::Superblock(Filesystem::Xfs))), "{power}");
        }
        assert_eq!(Remnant::Superblock(Filesystem::Xfs).to_string(), "an XFS superblock");
    }
}
