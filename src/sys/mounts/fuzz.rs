//! Any table can be walked, and any names that the kernel could write are read back.

use super::{Mounts, fstab_lines};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn tables(bytes: &[u8]) -> bool {
    let mounts = Mounts::parse(bytes);
    for mount in mounts.iter().take(8) {
        assert!(mounts.at(&mount.target).is_none_or(|top| top.target == mount.target));
    }

    // A table that follows another reads as it would alone.
    let middle = bytes.len() / 2;
    for earlier in [&bytes[..middle], &bytes[middle..], &[&bytes[..middle], b"0", &bytes[middle..]].concat()] {
        assert!(Mounts::parse(earlier).parse_later(earlier, bytes).iter().eq(mounts.iter()));
        assert!(mounts.parse_later(bytes, earlier).iter().eq(Mounts::parse(earlier).iter()));
    }

    if let [source, target, ..] = bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>()[..] {
        round_trip(source, &[b"/", target].concat());
    }
    fstab_lines(bytes).count() + mounts.iter().count() > 0
}

fn round_trip(source: &[u8], target: &[u8]) {
    let raw = |path: &Path| path.as_os_str().as_bytes().to_vec();
    let names = [escape(source), escape(target)];
    let line = [b"2 1 8:0 / ", &names[1][..], b" rw shared:1 - ext4 ", &names[0], b" rw\n"].concat();
    let read: Vec<_> = Mounts::parse(&line).iter().map(|mount| (raw(&mount.source), raw(&mount.target))).collect();
    assert_eq!(read, [(source.to_vec(), target.to_vec())]);
    let line = [b"LABEL=", &names[0][..], b"\t ", &names[1], b" ext4 defaults\n"].concat();
    let read: Vec<_> = fstab_lines(&line).map(|line| (raw(&line.source), raw(&line.target))).collect();
    assert_eq!(read, [([b"LABEL=", source].concat(), target.to_vec())]);
}

/// As `mangle` in the kernel's fs/proc_namespace.c.
fn escape(name: &[u8]) -> Vec<u8> {
    let escape = |&byte: &u8| if b" \t\n\\#".contains(&byte) { format!("\\{byte:03o}").into() } else { vec![byte] };
    name.iter().flat_map(escape).collect()
}
