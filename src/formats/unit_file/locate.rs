//! Finds the files that make up a unit, where systemd would look for them.

use crate::sys::Host;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The directories of systemd.unit(5), highest priority first.
const UNIT_DIRS: [&str; 13] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/run/systemd/generator.late",
];

/// The unit's own file, which may be a link to /dev/null. None if the unit is not installed.
pub fn main_file(host: &Host, unit: &str) -> Option<PathBuf> {
    for dir in UNIT_DIRS {
        let path = Path::new(dir).join(unit);
        if host.entry(&path).symlink_metadata().is_ok() {
            return Some(path);
        }
    }
    None
}

/// The unit's drop-ins, in the order of their names. Of several with one name, only the first that is found counts.
pub fn drop_ins(host: &Host, unit: &str) -> Result<Vec<PathBuf>> {
    let mut by_name = BTreeMap::new();

    for dir_name in drop_in_dir_names(unit) {
        for unit_dir in UNIT_DIRS {
            let dir = Path::new(unit_dir).join(&dir_name);

            for name in host.list(&dir)? {
                if name.ends_with(".conf") && !name.starts_with('.') {
                    let path = dir.join(&name);
                    by_name.entry(name).or_insert(path);
                }
            }
        }
    }

    Ok(by_name.into_values().collect())
}

/// The directories whose drop-ins apply to a unit, most specific first.
///
/// For `a-b.service` they are `a-b.service.d`, `a-.service.d` and `service.d`.
fn drop_in_dir_names(unit: &str) -> Vec<String> {
    let kind = unit.rsplit('.').next().unwrap_or_default();
    let mut names = vec![format!("{unit}.d")];

    for (dash, _) in unit.rmatch_indices('-') {
        names.push(format!("{}-.{kind}.d", &unit[..dash]));
    }
    names.push(format!("{kind}.d"));

    names
}

/// The files that an `EnvironmentFile=` names.
///
/// Only one `*` in the file name is understood, which is how directories of environment files are written.
pub fn expand_glob(host: &Host, pattern: &str) -> Result<Vec<String>> {
    let (dir, name_pattern) = pattern.rsplit_once('/').unwrap_or_default();
    let Some((prefix, suffix)) = name_pattern.split_once('*') else { return Ok(vec![pattern.into()]) };

    let mut files = Vec::new();
    for name in host.list(dir)? {
        let fits = name.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix));

        if fits && !name.starts_with('.') {
            files.push(format!("{dir}/{name}"));
        }
    }
    Ok(files)
}
