//! The blank check: where to read a disk with no signature, and what those places show.

use super::{Content, magic};
use crate::text::size;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const BLOCK: u64 = 4 * KIB;
/// Reaches LUKS2's second header at its furthest, and a first partition's superblock.
const HEAD: u64 = 4 * MIB + 64 * KIB;
/// Holds backup GPTs, RAID and ZFS labels and NTFS's spare boot sector.
const TAIL: u64 = 2 * MIB;
const SAMPLES: u64 = 256;
const SAMPLE: u64 = 32 * KIB;

pub fn examine(device: &File, length: u64) -> Content {
    let places = places(length);
    // Only advice: no read-ahead beyond the places, and all of them under way at once.
    let _ = posix_fadvise(device, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM);
    for place in &places {
        let _ = posix_fadvise(
            device,
            place.start as i64,
            (place.end - place.start) as i64,
            PosixFadviseAdvice::POSIX_FADV_WILLNEED,
        );
    }
    judge(length, &places, |buffer, offset| device.read_exact_at(buffer, offset))
}

/// Reads on after finding data, since a read error or a backup superblock further on forbids more.
fn judge(length: u64, places: &[Range<u64>], mut read: impl FnMut(&mut [u8], u64) -> std::io::Result<()>) -> Content {
    if length == 0 {
        return Content::Unreadable("its size is 0".into());
    }
    let mut first_data = None;
    let (mut buffer, zeros) = (vec![0; 256 * KIB as usize], vec![0; 256 * KIB as usize]);
    for place in places {
        for offset in place.clone().step_by(buffer.len()) {
            let buffer = &mut buffer[..zeros.len().min((place.end - offset) as usize)];
            if let Err(error) = read(buffer, offset) {
                return Content::Unreadable(format!("at {}: {error}", size(offset)));
            }
            if *buffer == zeros[..buffer.len()] {
                continue;
            }
            if let Some((at, what)) = magic::find(buffer) {
                return Content::Remnant { what, offset: offset + at };
            }
            first_data = first_data.or(buffer.iter().position(|&byte| byte != 0).map(|at| offset + at as u64));
        }
    }
    first_data.map_or(Content::Blank, |offset| Content::Data { offset })
}

/// In order, and without overlap.
fn places(length: u64) -> Vec<Range<u64>> {
    let ends = [(0, HEAD), (length.saturating_sub(TAIL), TAIL)];
    let samples = (1..SAMPLES).map(|n| (length / SAMPLES * n, SAMPLE));
    // Also for a first partition whose table is gone. One under GPT ends a MiB short of the disk.
    let in_partition =
        ext_backups(length).chain([MIB, 2 * MIB].into_iter().flat_map(|less| xfs_groups(length.saturating_sub(less))));
    let backups = ext_backups(length)
        .chain(xfs_backups(length))
        .chain(in_partition.map(|at| at + MIB))
        .chain([64 * MIB, 256 * GIB, 1 << 50])
        .map(|at| (at, BLOCK));
    let aligned = |(at, count): (u64, u64)| at / BLOCK * BLOCK..at.saturating_add(count).min(length);
    let mut wanted: Vec<Range<u64>> =
        ends.into_iter().chain(samples).chain(backups).filter(|(at, _)| *at < length).map(aligned).collect();
    wanted.sort_by_key(|place| place.start);
    wanted.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    wanted
}

/// ext2, 3 and 4 keep one in group 1 and in each group that is a power of 3, 5 or 7.
fn ext_backups(length: u64) -> impl Iterator<Item = u64> {
    let of_block_size = move |block: u64| {
        let powers = move |base: u64| std::iter::successors(Some(8 * block * block), move |at| at.checked_mul(base));
        let first_block = if block == KIB { KIB } else { 0 };
        [3, 5, 7]
            .into_iter()
            .flat_map(move |base| powers(base).take_while(move |&at| at < length))
            .map(move |at| at + first_block)
    };
    [KIB, 2 * KIB, 4 * KIB].into_iter().flat_map(of_block_size)
}

/// XFS keeps one at the start of each allocation group. A group's size was fixed at mkfs, when the volume may have
/// been smaller, and novanode's own mkfs leaves the last MiB out.
fn xfs_backups(length: u64) -> impl Iterator<Item = u64> {
    let whole_gibs = (1..=256).chain((300..=4000).step_by(50)).chain([512, 1024, 2048]).map(|gibs| gibs * GIB);
    let earlier = whole_gibs
        .filter(move |&disk| disk < length)
        .flat_map(|disk| [disk, disk - MIB])
        .map(|disk| xfs_group_size(disk, 4));
    xfs_groups(length).chain(xfs_groups(length.saturating_sub(MIB))).chain(earlier)
}

/// Where the first few start, for each number of groups that mkfs chooses by itself.
fn xfs_groups(length: u64) -> impl Iterator<Item = u64> {
    [4, 8, 16, 32]
        .into_iter()
        .map(move |groups| xfs_group_size(length, groups))
        .flat_map(|size| [size, 2 * size, 3 * size])
}

fn xfs_group_size(length: u64, groups: u64) -> u64 {
    (length / BLOCK).div_ceil(groups).min((1 << 28) - 1) * BLOCK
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

    #[test]
    fn one_failed_read_anywhere_makes_a_disk_unreadable_even_after_data() {
        let places = places(GIB);
        for bad in places.iter().step_by(40).chain(places.last()) {
            let read = |buffer: &mut [u8], offset: u64| {
                buffer.fill(u8::from(offset == 0));
                if offset == bad.start { Err(std::io::ErrorKind::Other.into()) } else { Ok(()) }
            };
            assert!(matches!(judge(GIB, &places, read), Content::Unreadable(_)));
        }
    }

    #[test]
    fn noise_is_data_and_never_a_signature() {
        let mut rng = fastrand::Rng::with_seed(4);
        let noise = |buffer: &mut [u8], _| {
            rng.fill(buffer);
            Ok(())
        };
        assert!(matches!(judge(GIB, &places(GIB), noise), Content::Data { .. }));
    }
}
