//! Any list can be read, and any UUID that mdadm could write is read back.

use super::parse_line;
use crate::uuid::Uuid;

/// Returns whether the list named an array.
pub fn arrays(bytes: &[u8]) -> bool {
    if let Some(uuid) = bytes.last_chunk() {
        round_trip(*uuid);
    }

    String::from_utf8_lossy(bytes).lines().filter_map(parse_line).count() > 0
}

fn round_trip(uuid: [u8; 16]) {
    let number = |part: &[u8]| format!("{:08x}", u32::from_ne_bytes(part.try_into().unwrap()));
    let numbers: Vec<String> = uuid.chunks(4).map(number).collect();
    let line = format!("md127 1.2 {} /dev/md/data", numbers.join(":"));

    assert_eq!(parse_line(&line), Some(("md127", Uuid::from_bytes(uuid))));
}
