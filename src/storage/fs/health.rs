//! Whether a mounted filesystem still works. A failed one stays in the mount table, and looks mounted.

use crate::storage::block::Block;
use crate::sys::Host;
use crate::sys::mounts::Mount;
use crate::sys::threads::with_time_limit;
use crate::text::size;
use nix::sys::statvfs::{FsFlags, statvfs};
use std::path::Path;
use std::time::Duration;

/// The kernel answers from memory almost always. A disk that is merely stalled has not failed.
const ANSWER_LIMIT: Duration = Duration::from_secs(2);

/// How a filesystem has given up, as it does when its writes fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// It takes no more writes, although it was mounted for them.
    ReadOnly,
    /// It fails every request.
    ShutDown,
}

pub fn failure(host: &Host, mount: &Mount) -> Option<Failure> {
    if mount.is_filesystem_read_only && !mount.read_only {
        return Some(Failure::ReadOnly);
    }
    if !host.can_act() {
        return None;
    }

    // Some kernels stop ext4's writes and still list it as writable. Only one with errors is asked, since the question
    // would wait for a filesystem that is frozen for a snapshot.
    let may_be_read_only = !mount.read_only && has_ext4_errors(host, mount);
    let target = mount.target.clone();

    let ask = move |host: &Host| {
        let machine = host.machine().ok()?;
        if machine.is_shut_down(&target) {
            Some(Failure::ShutDown)
        } else if may_be_read_only && machine.refuses_writes(&target) {
            Some(Failure::ReadOnly)
        } else {
            None
        }
    };
    with_time_limit(host, &format!("the filesystem on {}", mount.device), ANSWER_LIMIT, ask).flatten()
}

/// Whether it is an ext4 that has noted an error since its last check. Most errors leave it working.
fn has_ext4_errors(host: &Host, mount: &Mount) -> bool {
    let device = Block::with_number(host, &mount.device).name;

    host.attribute(format!("/sys/fs/ext4/{device}/errors_count")).is_some_and(|count| count != "0")
}

/// What the filesystem at a path has run out of, if anything. Some room is always left that no write can use.
pub fn shortage(host: &Host, path: &Path) -> Option<String> {
    // Under `--root` the path is on the scratch root's own filesystem.
    if !host.is_live() {
        return None;
    }
    let counts = statvfs(path).ok().filter(|counts| !counts.flags().contains(FsFlags::ST_RDONLY))?;

    let free = counts.blocks_available() * counts.fragment_size();
    let total = counts.blocks() * counts.fragment_size();
    if free < (total / 100).min(64 << 20) {
        return Some(format!("{} of {} are free at {}", size(free), size(total), path.display()));
    }
    if counts.files() > 0 && counts.files_available() == 0 {
        return Some(format!("all {} inodes at {} are used", counts.files(), path.display()));
    }
    None
}
