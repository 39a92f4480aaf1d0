//! Whether a volume's keys agree with each other, and whether volumes can stand together.

use super::{Filesystem, FormatPolicy, Growth, KeySource, Selector, Volume, Volumes};
use crate::config::mistake::Mistake;
use crate::storage::block::VolumeId;
use crate::text::quoted;
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::path::Path;

/// `boot` holds a lock and a socket for each volume, and a process may have only 1,024 open files.
const MOST_VOLUMES: usize = 256;
/// The most mount points and binds of all volumes together.
const MOST_PATHS: usize = 1024;
/// The longest name of a volume or of a subdirectory.
const LONGEST_NAME: usize = 64;

impl Volume {
    /// Checks the keys that depend on each other, and the names of the binds.
    pub(in crate::config) fn check(&self, name: &str) -> Result<(), Mistake> {
        let mistake = |why: &str| Mistake::new(&["volumes", name], format!("volume {} {why}", quoted(name)));

        self.check_bind_names(name)?;
        self.check_label(name)?;

        if self.partition.is_some() && self.format != FormatPolicy::Never {
            return Err(mistake("names a `partition`, which is never formatted; remove `format`"));
        }

        if let Some(why) = self.contradiction_in_layers() {
            return Err(mistake(why));
        }

        let names_a_service = self.required_by.iter().any(|unit| unit != Self::AUTO);
        if names_a_service && !self.is_to_be_mounted() {
            return Err(mistake("has `required-by` but no `mount` or `binds` to wait for"));
        }

        Ok(())
    }

    /// What is wrong with the keys for what lies below the filesystem, as the rest of a sentence about the volume.
    fn contradiction_in_layers(&self) -> Option<&'static str> {
        let is_local = matches!(self.selector, Selector::Local(_));
        if self.stripe && !is_local {
            return Some("has `stripe`, which is only for the disks that `local` finds");
        }
        if is_local && self.partition.is_some() {
            return Some("has both `local` and `partition`; a local disk is used whole");
        }
        if is_local && !self.is_to_be_mounted() {
            return Some("has `local` but no `mount` or `binds`");
        }
        if self.grow == Growth::Partition && self.partition.is_none() {
            return Some("has `grow: partition` but names no `partition`");
        }

        match &self.encryption {
            Some(KeySource::Random) if !self.disposable => {
                Some("has `key: random`, which loses its data at each boot; if you mean that, add `disposable: true`")
            }
            Some(KeySource::Random) if self.format == FormatPolicy::Never => {
                Some("has `key: random`, so it has to be formatted at each boot; allow that with `format`")
            }
            Some(KeySource::File(file)) if self.paths().any(|path| file.starts_with(path)) => {
                Some("has its `key-file` on the volume itself, where it could never be read")
            }
            _ => None,
        }
    }

    /// Checks that each bind names a directory right below the filesystem's root.
    fn check_bind_names(&self, name: &str) -> Result<(), Mistake> {
        for bind in self.binds.keys() {
            if !is_plain_name(bind) {
                let why = format!("{} cannot name a subdirectory; use letters, digits, `-`, `_` and `.`", quoted(bind));
                return Err(Mistake::new(&["volumes", name, "binds", bind], why));
            }
        }

        Ok(())
    }

    /// Checks that the label fits the filesystem that would be made.
    fn check_label(&self, name: &str) -> Result<(), Mistake> {
        let Some(label) = &self.filesystem_label else { return Ok(()) };

        let filesystem = self.filesystem.unwrap_or(Filesystem::Ext4);
        let longest = match filesystem {
            Filesystem::Ext4 => 16,
            Filesystem::Xfs => 12,
        };
        if label.len() > longest {
            let why = format!("{}: {filesystem} takes a label of at most {longest} bytes", quoted(label));
            return Err(Mistake::new(&["volumes", name, "filesystem-label"], why));
        }

        Ok(())
    }
}

/// Adds a volume, unless it cannot stand beside the others.
pub fn declare(volumes: &mut Volumes, name: &str, volume: Volume) -> Result<()> {
    if !is_plain_name(name) || name.parse::<VolumeId>().is_ok() {
        bail!("{} cannot name a volume; use up to 64 letters, digits, `-`, `_` and `.`, and not an ID", quoted(name));
    }
    refuse_past_limits(volumes, &volume)?;

    for (other_name, other) in volumes.iter() {
        if let Some(what) = volume.clash(other) {
            bail!("volumes {other_name} and {name} both claim {what}");
        }
    }
    if overlaps_itself(&volume) {
        bail!("volume {name} has one path at or inside another of its own");
    }
    if closes_a_circle(volumes, &volume) {
        bail!("volume {name} is mounted both inside and around another, so neither could go first");
    }

    volumes.insert(name.into(), volume);
    Ok(())
}

/// Fails if there is no room for `new`. This goes first, since the other checks compare every pair of paths.
fn refuse_past_limits(volumes: &Volumes, new: &Volume) -> Result<()> {
    if volumes.len() >= MOST_VOLUMES {
        bail!("more than {MOST_VOLUMES} volumes are declared");
    }

    let paths_so_far = volumes.values().flat_map(Volume::paths).count();
    if paths_so_far + new.paths().count() > MOST_PATHS {
        bail!("the volumes have more than {MOST_PATHS} mount points together");
    }

    Ok(())
}

/// Whether one of the volume's mount points is at or below another of its own.
fn overlaps_itself(volume: &Volume) -> bool {
    let distinct: BTreeSet<&Path> = volume.paths().collect();

    distinct.len() < volume.paths().count() || volume.is_inside(volume)
}

/// Whether `new` would lie inside a volume that lies inside `new`, directly or through others.
fn closes_a_circle(volumes: &Volumes, new: &Volume) -> bool {
    let mut to_visit = vec![new];
    let mut unreached: Vec<&Volume> = volumes.values().collect();

    // Walks outward from `new`, through every volume that has to be mounted before it.
    while let Some(volume) = to_visit.pop() {
        if volume.is_inside(new) {
            return true;
        }
        to_visit.extend(unreached.extract_if(.., |outer| volume.is_inside(outer)));
    }

    false
}

/// Whether `name` is safe as a file name, and as a word on a command line.
fn is_plain_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
