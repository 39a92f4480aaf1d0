//! Whether a disk is noise in the places where signatures are.
//!
//! Every real superblock, label or partition table has unused fields, which are zero. Noise has no such run of zeros.

use super::places::{HEAD, KIB, TAIL};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The length of a run of zeros that noise has in one place of 2^64.
const RUN: usize = 8;
/// The length of one read. A disk that has been written to gives itself away within the first.
const CHUNK: u64 = 64 * KIB;

/// Whether both ends of a device of `length` bytes are noise. What cannot be read is not.
pub fn is_noise_at_both_ends(device: &File, length: u64) -> bool {
    is_noise(device, 0..HEAD.min(length)) && is_noise(device, length.saturating_sub(TAIL)..length)
}

fn is_noise(device: &File, range: Range<u64>) -> bool {
    for offset in range.clone().step_by(CHUNK as usize) {
        let mut bytes = vec![0; CHUNK.min(range.end - offset) as usize];
        if device.read_exact_at(&mut bytes, offset).is_err() || bytes.windows(RUN).any(|run| run == [0; RUN]) {
            return false;
        }
    }
    true
}
