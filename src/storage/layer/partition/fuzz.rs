//! The fuzz target for partition tables.

use super::{Extension, Sectors, gpt, mbr};
use crate::fuzzing::disk_with;
use anyhow::Result;
use std::os::unix::fs::FileExt;

const SECTOR: u64 = 512;
const LENGTH: u64 = 64 << 20;

type Extend = fn(&Sectors, u32) -> Result<Extension>;

/// Extends the first partition of a disk that starts with these bytes, and returns whether that took a write.
pub fn tables(bytes: &[u8]) -> bool {
    let device = disk_with(bytes, LENGTH);
    let disk = Sectors { device: &device, size: SECTOR, count: LENGTH / SECTOR };

    // The fuzzer would never get past the checksums by itself.
    let is_gpt = gpt::mend_checksums(&disk);
    let extend: Extend = if is_gpt { gpt::extend } else { mbr::extend };
    let Ok(extension) = extend(&disk, 1) else { return false };
    assert!(extension.extent.start <= extension.extent.end);

    let partitions: Vec<_> = (1..=4).filter_map(|number| extend(&disk, number).ok()).collect();
    for (offset, bytes) in &extension.writes {
        let end = offset + bytes.len() as u64;
        assert!(end <= LENGTH, "a write goes past the disk");
        assert!(
            partitions.iter().all(|other| end <= other.extent.start || other.extent.end <= *offset),
            "data is lost"
        );

        device.write_all_at(bytes, *offset).unwrap();
        extend(&disk, 1).expect("a cut here would leave a table that is refused");
    }

    let again = extend(&disk, 1).unwrap();
    assert_eq!((again.extent, again.writes.len()), (extension.extent, 0));
    !extension.writes.is_empty()
}
