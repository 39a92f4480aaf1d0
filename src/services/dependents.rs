//! Which services must not run without a volume.

use super::data_dirs::KNOWN_SERVICES;
use crate::config::applied::Services;
use crate::config::{Volume, Volumes};
use crate::formats::unit_file::Service;
use crate::kubelet;
use crate::storage::mount::Target;
use crate::sys::Host;
use crate::sys::systemd::LOCAL_UNITS;
use crate::text::is_misspelling;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Where people and packages put their units.
const UNIT_DIRS: [&str; 3] = [LOCAL_UNITS, "/usr/lib/systemd/system", "/lib/systemd/system"];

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
        Target::all(self.host, volume).into_iter().map(|target| target.path).collect()
    }

    fn is_installed(&self, unit: &str) -> bool {
        Service::is_installed(self.host, unit)
    }
}
