//! Any bytes can be taken for a superblock, and a header is found wherever on the disk its sector lies.

use super::Superblock;
use crate::storage::block::probe::magic;

pub fn superblock(bytes: &[u8]) -> bool {
    let mut head = bytes.to_vec();
    head.resize(head.len().max(2048), 0);
    std::hint::black_box((Superblock::of_ext4(&head[1024..]), Superblock::of_xfs(&head)));
    let found = magic::find(bytes);
    assert_eq!(magic::find(&[&[0; 512], bytes].concat()), found.map(|(at, what)| (at + 512, what)));
    found.is_some()
}
