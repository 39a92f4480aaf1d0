//! A line in fstab or a mount unit, by which someone else mounts a path.

use super::{fstab, parent};
use crate::formats::unit_file::MountUnit;
use crate::sys::Host;
use crate::sys::mounts::{Mounts, read_fstab};
use crate::sys::systemd::mount_unit;
use crate::text::printable;
use anyhow::Result;
use std::fmt;
use std::path::{Path, PathBuf};

/// How the names start that udev gives the devices of device-mapper and md.
const NAMES_OF_STACKS: [&str; 6] =
    ["/dev/mapper/", "/dev/dm-", "/dev/md", "/dev/disk/by-id/dm-", "/dev/disk/by-id/md-", "/dev/disk/by-id/lvm-"];

#[derive(Clone, Debug)]
pub struct Provider {
    pub path: PathBuf,
    /// What it mounts, as it is written.
    pub source: String,
    /// /etc/fstab, or the unit's file.
    file: PathBuf,
    /// Whether the system mounts it at start-up.
    pub is_automatic: bool,
}

impl Provider {
    pub fn of(host: &Host, mounts: &Mounts, path: &Path) -> Result<Option<Self>> {
        if let Some(line) = read_fstab(host, mounts)?.into_iter().find(|line| line.target == path) {
            let source = line.source.display().to_string();
            return Ok(Some(Self {
                path: path.into(),
                source,
                file: "/etc/fstab".into(),
                is_automatic: line.is_automatic,
            }));
        }

        // A unit that systemd has made of a line in fstab can outlast that line.
        let unit =
            MountUnit::load(host, &mount_unit(path))?.filter(|unit| !unit.file.starts_with("/run/systemd/generator"));
        let Some(MountUnit { file, source }) = unit else { return Ok(None) };

        let is_automatic = parent::enabled_mount_units(host)?.iter().any(|enabled| enabled == path);
        Ok(Some(Self { path: path.into(), source, file, is_automatic }))
    }

    /// Whether its source is by its name an LVM volume, a mapping or an array. LVM's own names are /dev/GROUP/VOLUME.
    pub fn names_a_stack(&self) -> bool {
        let is_of_lvm = match self.source.split('/').collect::<Vec<_>>()[..] {
            ["", "dev", group, _] => !["disk", "block", "shm"].contains(&group),
            _ => false,
        };

        is_of_lvm || NAMES_OF_STACKS.iter().any(|start| self.source.starts_with(start))
    }

    /// The node that its source leads to. None while there is none, and for a source that is no device.
    pub fn device(&self, host: &Host) -> Option<PathBuf> {
        fstab::node_of(host, &self.source)
    }
}

/// Such as "/etc/fstab mounts /dev/data/etcd at /var/lib/etcd".
impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, source, file, .. } = self;

        f.write_str(&printable(&format!("{} mounts {source} at {}", file.display(), path.display())))
    }
}
