//! Which services are held for which paths.

use crate::config::{Volume, Volumes};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What applying a config has to know of the node's services.
pub trait Services {
    /// The services that must not run without this volume, installed or not.
    fn needing(&self, volume: &Volume) -> BTreeSet<String>;

    /// The volume's paths, with their symlinks resolved.
    fn paths_of(&self, volume: &Volume) -> Vec<PathBuf>;

    fn is_installed(&self, unit: &str) -> bool;
}

/// A set of gates. Each is a service and a path that it must not run without.
///
/// There can be 65,000, and a config is applied with several such sets. So they share their text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gates(BTreeSet<(Arc<str>, Arc<Path>)>);

impl Gates {
    /// The gates that these volumes put up.
    pub fn of(volumes: &Volumes, services: &impl Services) -> Self {
        let mut gates = Self::default();

        for volume in volumes.values() {
            gates.add(volume, services);
        }
        gates
    }

    pub(super) fn add(&mut self, volume: &Volume, services: &impl Services) {
        let paths: Vec<Arc<Path>> = services.paths_of(volume).into_iter().map(Arc::from).collect();

        for unit in services.needing(volume).into_iter().map(Arc::<str>::from) {
            for path in &paths {
                self.0.insert((Arc::clone(&unit), Arc::clone(path)));
            }
        }
    }

    pub fn insert(&mut self, unit: &str, path: &Path) {
        self.0.insert((unit.into(), path.into()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.0.iter().map(|(unit, path)| (&**unit, &**path))
    }

    /// The gates that are in either set.
    pub fn and(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    /// The gates that are in both sets.
    pub(super) fn also_in(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub(super) fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub(super) fn by_path(&self) -> BTreeMap<&Path, Vec<&str>> {
        let mut units: BTreeMap<&Path, Vec<&str>> = BTreeMap::new();

        for (unit, path) in self.iter() {
            units.entry(path).or_default().push(unit);
        }
        units
    }
}
