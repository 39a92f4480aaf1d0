//! What the test itself sees of the disks, the links and the mounts.
//!
//! Each disk has a size of its own, which tells them apart without their serials.

use crate::harness::Guest;
use std::collections::BTreeMap;

const SMALLEST_MEBIBYTES: u64 = 48;

/// Lines of a kind, a name, and a size in sectors, which is empty where the disk is gone. For a mount it is the size of
/// a disk at the bottom of its stack.
const LOOK: &str = r#"cd /sys/class/block; shopt -s nullglob
    show() {
      local device=$3 size=
      while below=($device/slaves/*); [ ${#below[@]} != 0 ]; do device=${below[0]}; done
      [ ! -e $device/device ] || read -r size <$device/size
      echo "$1 $2 $size"
    }
    for disk in vd[b-z] vd?? sd* nvme*; do show disk $disk $disk; done
    { find /dev/disk/openstack -type l -printf '%f %l\n' 2>/dev/null || true; } | while read -r link to; do show link $link ${to##*/}; done
    while read -r _ _ number _ path _; do case $path in /srv/*) show mount ${path#/srv/} /sys/dev/block/$number; esac; done </proc/self/mountinfo"#;

/// The size that marks the disk with this number.
pub fn mebibytes(number: usize) -> u64 {
    SMALLEST_MEBIBYTES + number as u64
}

/// The number of the disk that each name leads to. None where that disk is gone.
pub type Names = BTreeMap<String, Option<usize>>;

#[derive(Debug, Default)]
pub struct View {
    /// By the kernel's names.
    pub disks: Names,
    pub links: Names,
    /// By their names in /srv.
    pub mounts: Names,
}

impl View {
    /// None if a disk went while it was being read.
    pub fn take(guest: &mut Guest) -> Option<Self> {
        let finished = guest.try_sh(LOOK);
        if finished.status != 0 {
            return None;
        }

        let mut view = Self::default();
        for line in finished.stdout.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            let sectors: u64 = words.get(2).map_or(0, |size| size.parse().unwrap());
            let number = (sectors / 2048).checked_sub(SMALLEST_MEBIBYTES).map(|number| number as usize);

            let names = match words[0] {
                "disk" => &mut view.disks,
                "link" => &mut view.links,
                _ => &mut view.mounts,
            };
            names.insert(words[1].into(), number);
        }
        Some(view)
    }
}
