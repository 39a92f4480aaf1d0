//! Which services must not run without a volume.

use super::data_dirs::KNOWN_SERVICES;
use crate::config::applied::Services;
use crate::config::{Volume, Volumes};
use crate::formats::unit_file::Service;
use crate::kubelet;
use crate::sys::Host;
use crate::sys::systemd::LOCAL_UNITS;
use crate::text::is_misspelling;
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Where people and packages put their units.
const UNIT_DIRS: [&str; 3] = [LOCAL_UNITS, "/usr/lib/systemd/system", "/lib/systemd/system"];

/// Works out what `required-by` means on this node. It looks at each service's settings and each path once, and only
/// when asked.
pub struct Dependents<'a> {
    host: &'a Host,
    data_dirs: [OnceCell<Vec<PathBuf>>; KNOWN_SERVICES.len()],
    real_paths: RefCell<HashMap<OsString, PathBuf>>,
}

impl<'a> Dependents<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, data_dirs: Default::default(), real_paths: RefCell::default() }
    }

    /// Whether `unit` must not run without the volume.
    pub fn needs(&self, unit: &str, volume: &Volume) -> bool {
        let is_listed = |name: &str| volume.required_by.iter().any(|listed| listed == name);

        if !volume.is_to_be_mounted() {
            return false;
        }
        is_listed(unit) || is_listed(Volume::AUTO) && (is_a_kubelet(unit) || self.has_its_data_on(unit, volume))
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        let mut known = self.real_paths.borrow_mut();

        known.entry(path.into()).or_insert_with(|| self.host.resolve(path)).clone()
    }

    fn has_its_data_on(&self, unit: &str, volume: &Volume) -> bool {
        let Some(index) = KNOWN_SERVICES.iter().position(|service| service.unit == unit) else { return false };
        let dirs = self.data_dirs[index].get_or_init(|| KNOWN_SERVICES[index].data_dirs(self.host));

        let paths = self.paths_of(volume);
        dirs.iter().any(|dir| paths.iter().any(|path| dir.starts_with(path) || path.starts_with(dir)))
    }
}

/// A warning for each service in a `required-by` that is not installed, and whose name is nearly that of another.
///
/// One that is merely not installed is no cause for a warning, since its gate may be meant to come first.
pub fn warn_of_misspelt_services(host: &Host, volumes: &Volumes) -> Vec<String> {
    let known: Vec<&str> = well_known_units().collect();
    let mut warnings = Vec::new();

    for (name, volume) in volumes {
        for unit in &volume.required_by {
            if unit == Volume::AUTO || known.contains(&unit.as_str()) || Service::is_installed(host, unit) {
                continue;
            }

            let installed = UNIT_DIRS.iter().flat_map(|dir| host.list(dir).unwrap_or_default());
            let mut others = known.iter().map(ToString::to_string).chain([Volume::AUTO.into()]).chain(installed);
            let stem = |unit: &str| unit.trim_end_matches(".service").to_lowercase();
            if let Some(meant) = others.find(|other| is_misspelling(&stem(unit), &stem(other))) {
                warnings.push(format!(
                    "volume {name} is required by {unit}, which is not installed; did you mean {meant}?"
                ));
            }
        }
    }
    warnings
}

/// The services that `auto` can stand for.
fn well_known_units() -> impl Iterator<Item = &'static str> {
    kubelet::UNITS.map(|(unit, _)| unit).into_iter().chain(KNOWN_SERVICES.map(|service| service.unit))
}

fn is_a_kubelet(unit: &str) -> bool {
    kubelet::UNITS.iter().any(|(kubelet, _)| *kubelet == unit)
}

impl Services for Dependents<'_> {
    fn needing(&self, volume: &Volume) -> BTreeSet<String> {
        let mut candidates: Vec<&str> = volume.required_by.iter().map(String::as_str).collect();
        for unit in well_known_units() {
            candidates.push(unit);
        }

        candidates
            .into_iter()
            .filter(|unit| *unit != Volume::AUTO && self.needs(unit, volume))
            .map(String::from)
            .collect()
    }

    fn paths_of(&self, volume: &Volume) -> Vec<PathBuf> {
        volume.paths().map(|path| self.resolve(path)).collect()
    }

    fn is_installed(&self, unit: &str) -> bool {
        Service::is_installed(self.host, unit)
    }
}
