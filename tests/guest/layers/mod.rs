//! Local disks, stripes, LUKS, partitions and other people's stacks.

mod cuts;
mod decoys;
pub mod keys;
mod lives;
