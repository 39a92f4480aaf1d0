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

const FSTAB: &str = "/etc/fstab";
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
    pub options: Vec<String>,
}

impl Provider {
    pub fn of(host: &Host, mounts: &Mounts, path: &Path) -> Result<Option<Self>> {
        if let Some(line) = read_fstab(host, mounts)?.into_iter().find(|line| line.target == path) {
            let source = line.source.display().to_string();
            return Ok(Some(Self {
                path: path.into(),
                source,
                file: FSTAB.into(),
                is_automatic: line.is_automatic,
                options: split_options(&line.options),
            }));
        }

        // A unit that systemd has made of a line in fstab can outlast that line.
        let unit =
            MountUnit::load(host, &mount_unit(path))?.filter(|unit| !unit.file.starts_with("/run/systemd/generator"));
        let Some(MountUnit { file, source, options }) = unit else { return Ok(None) };

        let is_automatic = parent::enabled_mount_units(host)?.iter().any(|enabled| enabled == path);
        Ok(Some(Self { path: path.into(), source, file, is_automatic, options: split_options(&options) }))
    }

    /// What could keep the path from coming back after a reboot.
    pub fn warnings(&self) -> Vec<String> {
        self.warning_without_nofail().into_iter().chain(self.warning_of_kernel_name()).collect()
    }

    /// The kernel numbers disks in the order in which it finds them.
    fn warning_of_kernel_name(&self) -> Option<String> {
        if Path::new(&self.source).parent() != Some(Path::new("/dev")) || self.names_a_stack() {
            return None;
        }

        Some(format!(
            "{self}, and after a reboot that name may be another disk's; novanode would then hold the services\n\
             name the filesystem there by UUID=, or remove the line"
        ))
    }

    /// The warning for a line in fstab without which the machine would not finish booting.
    fn warning_without_nofail(&self) -> Option<String> {
        if self.file != Path::new(FSTAB) || !self.is_automatic || self.options.iter().any(|option| option == "nofail") {
            return None;
        }

        Some(format!(
            "the line for {} in {FSTAB} has no `nofail`, so without the volume the machine would not boot as far as SSH\n\
             add `nofail` to it; novanode never edits that file",
            self.path.display()
        ))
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

/// Splits a list at its commas, except those in double quotes, as an SELinux context may have them.
fn split_options(list: &str) -> Vec<String> {
    let mut is_quoted = false;
    let is_separator = |c: char| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };

    list.split(is_separator).map(String::from).collect()
}

/// Such as "/etc/fstab mounts /dev/data/etcd at /var/lib/etcd".
impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, source, file, .. } = self;

        f.write_str(&printable(&format!("{} mounts {source} at {}", file.display(), path.display())))
    }
}
