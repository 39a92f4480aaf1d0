//! Where the blank check reads: both ends of the disk, even samples, and wherever a backup superblock would be.

use crate::sort;
use std::ops::Range;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
/// The unit to which places are aligned, and the length of one where a backup would be.
const BLOCK: u64 = 4 * KIB;
/// The length read at the start. It reaches LUKS2's second header at its furthest, and a first partition's superblock.
pub const HEAD: u64 = 4 * MIB + 64 * KIB;
/// The length read at the end. It holds backup GPTs, RAID and ZFS labels and NTFS's spare boot sector.
pub const TAIL: u64 = 2 * MIB;
/// The number of equal parts that the disk is cut into, with a sample at each cut.
const SAMPLES: u64 = 256;
/// The length of one sample.
const SAMPLE: u64 = 32 * KIB;
/// Where a first partition usually starts.
const FIRST_PARTITION: u64 = MIB;
/// Where Btrfs keeps the copies of its superblock.
const BTRFS_BACKUPS: [u64; 3] = [64 * MIB, 256 * GIB, 1 << 50];
/// The most blocks in one of XFS's allocation groups.
const XFS_LARGEST_GROUP: u64 = (1 << 28) - 1;

/// The byte ranges to read on a disk of `length` bytes, in order and without overlap.
pub fn places(length: u64) -> Vec<Range<u64>> {
    let mut wanted = vec![(0, HEAD), (length.saturating_sub(TAIL), TAIL)];
    for cut in 1..SAMPLES {
        wanted.push((length / SAMPLES * cut, SAMPLE));
    }
    for offset in backups(length) {
        wanted.push((offset, BLOCK));
    }

    let mut ranges = Vec::new();
    for (offset, count) in wanted {
        if offset < length {
            let start = offset / BLOCK * BLOCK;
            let end = offset.saturating_add(count).min(length);
            ranges.push(start..end);
        }
    }
    merged(ranges)
}

/// Sorts ranges, and joins those that touch or overlap.
fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    sort::sort_by_key(&mut ranges, |range| range.start);

    let mut merged: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

/// The offsets where a filesystem would have left a backup superblock. Some may be beyond the disk's end.
fn backups(length: u64) -> Vec<u64> {
    let mut offsets = ext_backups(length);
    offsets.extend(xfs_backups(length));
    offsets.extend(BTRFS_BACKUPS);

    // The same for a first partition whose table is gone. One under GPT ends a MiB short of the disk.
    let partition_length = length.saturating_sub(FIRST_PARTITION);
    let mut in_partition = ext_backups(length);
    in_partition.extend(xfs_group_starts(partition_length));
    in_partition.extend(xfs_group_starts(partition_length.saturating_sub(MIB)));
    for offset in in_partition {
        offsets.push(FIRST_PARTITION + offset);
    }
    offsets
}

/// The backups of ext2, 3 and 4, which keep one in group 1 and in each group that is a power of 3, 5 or 7.
fn ext_backups(length: u64) -> Vec<u64> {
    let mut offsets = Vec::new();
    for block_size in [KIB, 2 * KIB, 4 * KIB] {
        // A group has one block for each bit in its bitmap, which is itself one block.
        let group_size = 8 * block_size * block_size;
        // With the smallest blocks, the groups start at the second one.
        let first_group = if block_size == KIB { KIB } else { 0 };

        for base in [3, 5, 7] {
            let mut offset = group_size;
            while offset < length {
                offsets.push(first_group + offset);
                offset = offset.saturating_mul(base);
            }
        }
    }
    offsets
}

/// The backups of XFS, which keeps one at the start of each allocation group.
///
/// A group's size was fixed at mkfs, when the volume may have been smaller, and novanode's own mkfs leaves the last
/// MiB out.
fn xfs_backups(length: u64) -> Vec<u64> {
    let mut offsets = xfs_group_starts(length);
    offsets.extend(xfs_group_starts(length.saturating_sub(MIB)));

    let usual_gibibytes = (1..=256).chain((300..=4000).step_by(50)).chain([512, 1024, 2048]);
    for gibibytes in usual_gibibytes {
        let earlier_length = gibibytes * GIB;
        if earlier_length < length {
            offsets.push(xfs_group_size(earlier_length, 4));
            offsets.push(xfs_group_size(earlier_length - MIB, 4));
        }
    }
    offsets
}

/// Where the three groups after the first one start, for each number of groups that mkfs chooses by itself.
fn xfs_group_starts(length: u64) -> Vec<u64> {
    let mut starts = Vec::new();
    for groups in [4, 8, 16, 32] {
        let size = xfs_group_size(length, groups);
        starts.extend([size, 2 * size, 3 * size]);
    }
    starts
}

/// The bytes in each group of an XFS of `length` bytes that has this many.
fn xfs_group_size(length: u64, groups: u64) -> u64 {
    let blocks = (length / BLOCK).div_ceil(groups);
    blocks.min(XFS_LARGEST_GROUP) * BLOCK
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes() -> impl Iterator<Item = u64> {
        let mut rng = fastrand::Rng::with_seed(3);
        [512, MIB, GIB, 16 << 40, 1 << 62]
            .into_iter()
            .chain((0..200).map(move |_| (rng.u64(..) >> rng.u32(11..63)).max(1) * 512))
    }

    #[test]
    fn both_ends_are_read_and_never_more_than_the_bound() {
        for length in sizes() {
            let places = places(length);
            assert_eq!((places[0].start, places.last().unwrap().end), (0, length));
            assert!(places.windows(2).all(|two| two[0].end < two[1].start));
            assert!(places.iter().map(|place| place.end - place.start).sum::<u64>() <= 20 * MIB, "{length}");
        }
    }
}
