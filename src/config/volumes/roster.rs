//! Whether volumes can stand together.

use super::{Selector, Volume, Volumes, is_volume_name};
use crate::text::quoted;
use anyhow::{Result, bail};
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};

/// An edit of the config holds a lock for each volume that it changes, and a process may have only 1,024 open files.
const MOST_VOLUMES: usize = 256;
/// The most mount points and binds of all volumes together.
const MOST_PATHS: usize = 1024;

/// Volumes that can stand together. It has an index, so that a new one need not be compared with each of them.
#[derive(Default)]
pub struct Roster<'a> {
    members: Vec<(&'a str, &'a Volume)>,
    /// Each disk and each path, with the place of its volume in `members`. Only a path starts with a slash.
    claims: HashMap<OsString, usize>,
    paths: usize,
}

impl<'a> Roster<'a> {
    /// Starts from volumes that are known to stand together.
    pub fn of(volumes: &'a Volumes) -> Self {
        let mut roster = Self::default();

        for (name, volume) in volumes {
            roster.insert(name, volume);
        }
        roster
    }

    pub fn has(&self, name: &str) -> bool {
        self.members.iter().any(|(member, _)| *member == name)
    }

    pub fn to_volumes(&self) -> Volumes {
        let mut volumes = Volumes::new();

        for &(name, volume) in &self.members {
            volumes.insert(name.into(), volume.clone());
        }
        volumes
    }

    /// Adds a volume, unless it cannot stand beside the others.
    pub fn admit(&mut self, name: &'a str, volume: &'a Volume) -> Result<()> {
        if !is_volume_name(name) {
            bail!(
                "{} cannot name a volume; use up to 64 letters, digits, `-`, `_` and `.`, and not an ID",
                quoted(name)
            );
        }
        self.refuse_past_limits(volume)?;
        self.refuse_rivals(name, volume)?;

        if overlaps_itself(volume) {
            bail!("volume {name} has one path at or inside another of its own");
        }
        if self.closes_a_circle(volume) {
            bail!("volume {name} is mounted both inside and around another, so neither could go first");
        }

        self.insert(name, volume);
        Ok(())
    }

    fn insert(&mut self, name: &'a str, volume: &'a Volume) {
        let place = self.members.len();
        self.members.push((name, volume));

        self.claims.insert(disk_claim(&volume.selector), place);
        for path in volume.paths() {
            self.claims.insert(path.into(), place);
            self.paths += 1;
        }
    }

    fn claimant(&self, claim: impl AsRef<OsStr>) -> Option<usize> {
        self.claims.get(claim.as_ref()).copied()
    }

    /// This goes first, since a volume's own paths are compared pair by pair.
    fn refuse_past_limits(&self, new: &Volume) -> Result<()> {
        if self.members.len() >= MOST_VOLUMES {
            bail!("more than {MOST_VOLUMES} volumes are declared");
        }
        if self.paths + new.paths().count() > MOST_PATHS {
            bail!("the volumes have more than {MOST_PATHS} mount points together");
        }
        Ok(())
    }

    fn refuse_rivals(&self, name: &str, new: &Volume) -> Result<()> {
        if let Some(rival) = self.claimant(disk_claim(&new.selector)) {
            bail!("volumes {} and {name} both claim the disk {}", self.members[rival].0, new.selector);
        }

        for path in new.paths() {
            if let Some(rival) = self.claimant(path) {
                bail!("volumes {} and {name} both claim {}", self.members[rival].0, path.display());
            }
        }
        Ok(())
    }

    /// Whether `new` would lie inside a volume that lies inside `new`, directly or through others.
    fn closes_a_circle(&self, new: &Volume) -> bool {
        let mut to_visit = vec![new];
        let mut is_reached = vec![false; self.members.len()];

        // Walks outward from `new`, through every volume that has to be mounted before it.
        while let Some(volume) = to_visit.pop() {
            if volume.is_inside(new) {
                return true;
            }

            for above in volume.paths().flat_map(|path| path.ancestors().skip(1)) {
                if let Some(outer) = self.claimant(above)
                    && !is_reached[outer]
                {
                    is_reached[outer] = true;
                    to_visit.push(self.members[outer].1);
                }
            }
        }
        false
    }
}

/// The same for two selectors that would find one disk. IDs count only as far as the shortest serial shows them.
pub(super) fn disk_claim(selector: &Selector) -> OsString {
    match selector {
        Selector::Id(id) => id.short().into(),
        other => other.to_string().into(),
    }
}

/// Whether one of the volume's mount points is at or below another of its own.
fn overlaps_itself(volume: &Volume) -> bool {
    let mut seen = HashSet::new();
    let has_one_twice = volume.paths().any(|path| !seen.insert(path.as_os_str()));

    has_one_twice || volume.is_inside(volume)
}
