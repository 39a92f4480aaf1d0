//! Which services must not run without a volume.

use super::data_dirs::KNOWN_SERVICES;
use crate::config::Volume;
use crate::config::applied::Services;
use crate::formats::unit_file::Service;
use crate::kubelet;
use crate::storage::mount::Target;
use crate::sys::Host;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Works out what `required-by` means on this node. It reads each service's settings once, and only when asked.
pub struct Dependents<'a> {
    host: &'a Host,
    data_dirs: [OnceCell<Vec<PathBuf>>; KNOWN_SERVICES.len()],
}

impl<'a> Dependents<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, data_dirs: Default::default() }
    }

    /// Whether `unit` must not run without the volume.
    pub fn needs(&self, unit: &str, volume: &Volume) -> bool {
        let is_listed = |name: &str| volume.required_by.iter().any(|listed| listed == name);

        if !volume.is_to_be_mounted() {
            return false;
        }
        is_listed(unit) || is_listed(Volume::AUTO) && (is_a_kubelet(unit) || self.has_its_data_on(unit, volume))
    }

    fn has_its_data_on(&self, unit: &str, volume: &Volume) -> bool {
        let Some(index) = KNOWN_SERVICES.iter().position(|service| service.unit == unit) else { return false };
        let dirs = self.data_dirs[index].get_or_init(|| KNOWN_SERVICES[index].data_dirs(self.host));

        let paths = self.paths_of(volume);
        dirs.iter().any(|dir| paths.iter().any(|path| dir.starts_with(path) || path.starts_with(dir)))
    }
}

fn is_a_kubelet(unit: &str) -> bool {
    kubelet::UNITS.iter().any(|(kubelet, _)| *kubelet == unit)
}

impl Services for Dependents<'_> {
    fn needing(&self, volume: &Volume) -> BTreeSet<String> {
        let mut candidates: Vec<&str> = volume.required_by.iter().map(String::as_str).collect();
        candidates.extend(kubelet::UNITS.map(|(unit, _)| unit));
        candidates.extend(KNOWN_SERVICES.map(|service| service.unit));

        candidates
            .into_iter()
            .filter(|unit| *unit != Volume::AUTO && self.needs(unit, volume))
            .map(String::from)
            .collect()
    }

    fn paths_of(&self, volume: &Volume) -> Vec<PathBuf> {
        Target::all(self.host, volume).into_iter().map(|target| target.path).collect()
    }

    fn is_installed(&self, unit: &str) -> bool {
        Service::is_installed(self.host, unit)
    }
}
