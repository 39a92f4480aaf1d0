//! mdadm's list of the arrays that it has assembled, in whole or in part. Once an array's disks are gone, only this
//! list says whose it is.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use crate::storage::block::{Block, VolumeId};
use crate::storage::select::local::stamp;
use crate::sys::Host;
use crate::uuid::Uuid;

const MAP: &str = "/run/mdadm/map";

/// The arrays of this volume that the kernel still has, though all their disks were pulled.
pub fn without_disks(host: &Host, volume: &VolumeId) -> Vec<Block> {
    // mdadm carries on without a list that it cannot read, so nothing in that list can be in the way.
    let map = host.read_text(MAP).ok().flatten().unwrap_or_default();
    let mut arrays = Vec::new();

    for (name, uuid) in map.lines().filter_map(parse_line) {
        if !stamp::is_on(Some(&uuid.to_string()), volume) {
            continue;
        }

        // A new disk can take a pulled disk's name, so a disk counts only if it lists this array as a holder.
        let array = Block::named(host, name);
        let links = array.sys().join("slaves");
        let disks = host.list(&links).unwrap_or_default();
        if !disks.is_empty() && !disks.iter().any(|disk| host.exists(links.join(disk).join("holders").join(name))) {
            arrays.push(array);
        }
    }
    arrays
}

/// A line has the kernel's name, the superblock's version, the UUID and a path. The UUID is written as four numbers,
/// in the machine's byte order.
fn parse_line(line: &str) -> Option<(&str, Uuid)> {
    let mut fields = line.split(' ');
    let name = fields.next()?;
    let mut numbers = fields.nth(1)?.split(':');

    let mut bytes = [0; 16];
    for part in bytes.chunks_mut(4) {
        part.copy_from_slice(&u32::from_str_radix(numbers.next()?, 16).ok()?.to_ne_bytes());
    }
    Some((name, Uuid::from_bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_uuid_as_the_superblock_has_it() {
        let (name, uuid) =
            parse_line("md127 1.2 0d99cc9b:4483a21f:0000119c:ffeeddcc /dev/md/novanode-9bcc990d").unwrap();

        assert_eq!((name, uuid.to_string().as_str()), ("md127", "9bcc990d-1fa2-8344-9c11-0000ccddeeff"));
    }

    #[test]
    fn a_damaged_line_names_no_array() {
        for line in ["", "md127", "md127 1.2 1:2:3", "md127 1.2 1:2:3:x", "md127 1.2 1:2:3:100000000"] {
            assert!(parse_line(line).is_none(), "{line}");
        }
    }
}
