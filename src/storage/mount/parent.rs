//! Other people's mounts above a volume's paths. One that came after the volume would cover it.

use super::Target;
use crate::reason::{Obstacle, Reason};
use crate::sys::Host;
use crate::sys::mounts::{Mounts, read_fstab};
use crate::sys::systemd::{LOCAL_UNITS, path_of_mount_unit};
use crate::text::printable;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// A mount point above one of the targets that the system means to mount, and has not.
pub fn missing(host: &Host, mounts: &Mounts, targets: &[Target]) -> Result<Option<PathBuf>> {
    let mut expected = enabled_mount_units(host)?;
    for line in read_fstab(host, mounts)? {
        if line.is_automatic {
            expected.push(line.target);
        }
    }

    // A scratch root's mount table need not have `/`.
    let is_above = |parent: &Path| {
        parent != Path::new("/")
            && targets.iter().any(|target| target.path != parent && target.path.starts_with(parent))
    };
    Ok(expected.into_iter().find(|parent| is_above(parent) && mounts.at(parent).is_none()))
}

/// The wait for such a mount.
pub fn wait_for(parent: &Path) -> Obstacle {
    Reason::ParentNotMounted.because(format!(
        "its path is below {}, which is not mounted\n\
         novanode waits for that mount; if it will never come, take it out of /etc/fstab or disable its unit",
        printable(&parent.to_string_lossy())
    ))
}

/// The mount points of the mount units that some target starts.
pub fn enabled_mount_units(host: &Host) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();

    for dir in host.list(LOCAL_UNITS)? {
        if dir.ends_with(".target.wants") || dir.ends_with(".target.requires") {
            let units = host.list(Path::new(LOCAL_UNITS).join(&dir))?;
            let installed = units.iter().filter(|unit| host.exists(format!("{LOCAL_UNITS}/{dir}/{unit}")));
            paths.extend(installed.filter_map(|unit| path_of_mount_unit(unit)));
        }
    }
    Ok(paths)
}
