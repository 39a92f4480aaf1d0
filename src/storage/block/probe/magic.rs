//! Recognises superblocks and headers that are not where libblkid looks: backups, and those of a lost partition.

use crate::config::Filesystem;

pub const fn superblock_of(filesystem: Filesystem) -> &'static str {
    match filesystem {
        Filesystem::Ext4 => "an ext2, ext3 or ext4 superblock",
        Filesystem::Xfs => "an XFS superblock",
    }
}

/// Offset within a sector, and bytes. Each is long enough that noise does not match it.
const MAGICS: [(usize, &[u8], &str); 15] = [
    (0, b"XFSB\0\0", superblock_of(Filesystem::Xfs)),
    (0, b"XFSB\0\x01\0\0", superblock_of(Filesystem::Xfs)),
    (64, b"_BHRfS_M", "a Btrfs superblock"),
    (0, b"EFI PART", "a GPT header"),
    (0, b"LUKS\xba\xbe", "a LUKS header"),
    (0, b"SKUL\xba\xbe", "a LUKS header"),
    (0, b"LABELONE", "an LVM label"),
    (4, b" LVM2 x[5A%r0N*>", "LVM metadata"),
    (0, b"\xfc\x4e\x2b\xa9\x01\0\0\0", "a RAID superblock"),
    (3, b"NTFS    ", "an NTFS boot sector"),
    (3, b"EXFAT   ", "an exFAT boot sector"),
    (82, b"FAT32   ", "a FAT boot sector"),
    (0, b"\x10\x20\xf5\xf2\x01\0", "an F2FS superblock"),
    (0, b"\x0c\xb1\xba\0\0\0\0\0", "a ZFS uberblock"),
    (0, b"bluestore block device", "a Ceph BlueStore label"),
];

/// The first one in `bytes`, which starts on a sector.
pub fn find(bytes: &[u8]) -> Option<(u64, &'static str)> {
    let recognise = |sector: &[u8; 512]| {
        // ext's magic has only two bytes, so the block size and the revision must be in range too.
        let is_ext = sector[56..58] == [0x53, 0xef]
            && matches!(sector[24..28], [0..=6, 0, 0, 0])
            && matches!(sector[76..80], [0..=1, 0, 0, 0]);
        let known = MAGICS.iter().find(|(at, magic, _)| sector[*at..].starts_with(magic)).map(|(.., what)| *what);
        known.or(is_ext.then_some(superblock_of(Filesystem::Ext4)))
    };
    bytes.as_chunks().0.iter().zip((0..).step_by(512)).find_map(|(sector, at)| Some((at, recognise(sector)?)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn xfs_is_known_at_every_block_size() {
        for power in 9..=16 {
            let mut sector = [0; 512];
            sector[..8].copy_from_slice(&[*b"XFSB", (1_u32 << power).to_be_bytes()].concat());
            assert_eq!(super::find(&sector), Some((0, "an XFS superblock")), "{power}");
        }
    }
}
