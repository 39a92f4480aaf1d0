//! The fuzzer's entry point for superblocks and magic numbers.

use super::{HEAD, Superblock};
use crate::storage::block::probe::magic;
use std::hint::black_box;

/// Checks that any bytes can be taken for a superblock, and that a header is found wherever on the disk its sector
/// lies. Returns whether there was one.
pub fn superblock(bytes: &[u8]) -> bool {
    let mut head = [0; HEAD];
    let count = bytes.len().min(HEAD);
    head[..count].copy_from_slice(&bytes[..count]);
    black_box(Superblock::of_ext4(&head));
    black_box(Superblock::of_xfs(&head));

    let found = magic::find(bytes);
    let found_a_sector_later = magic::find(&[&[0; 512], bytes].concat());
    assert_eq!(found_a_sector_later, found.map(|(at, what)| (at + 512, what)));
    found.is_some()
}
