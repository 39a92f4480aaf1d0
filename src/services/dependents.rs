//! Which services must not run without a volume.

use crate::config::Volume;
use crate::storage::Target;
use crate::sys::Host;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// A file, and a key in it.
type Setting = (&'static str, &'static str);

/// A service, its usual directory, and the settings that move it.
const DATA_DIRS: [(&str, &str, &[Setting]); 4] = [
    ("containerd.service", "/var/lib/containerd", &[("/etc/containerd/config.toml", "root")]),
    (
        "crio.service",
        "/var/lib/containers/storage",
        &[("/etc/containers/storage.conf", "graphroot"), ("/etc/crio/crio.conf", "root")],
    ),
    ("docker.service", "/var/lib/docker", &[]),
    (
        "etcd.service",
        "/var/lib/etcd",
        &[
            ("/etc/default/etcd", "ETCD_DATA_DIR"),
            ("/etc/etcd.env", "ETCD_DATA_DIR"),
            ("/etc/etcd/etcd.conf", "ETCD_DATA_DIR"),
        ],
    ),
];

/// Installed or not, since they may be installed later.
pub fn of(host: &Host, volume: &Volume) -> BTreeSet<String> {
    let targets = Target::all(host, volume);
    let mut units: BTreeSet<String> = volume.required_by.iter().filter(|_| !targets.is_empty()).cloned().collect();
    if units.remove(Volume::AUTO) {
        units.extend(crate::kubelet::UNITS.map(|(unit, _)| unit.to_owned()));
        let overlaps =
            |dir: PathBuf| targets.iter().any(|target| dir.starts_with(&target.path) || target.path.starts_with(&dir));
        for (unit, usual, settings) in DATA_DIRS {
            let moved = settings.iter().filter_map(|(file, key)| setting(host, file, key));
            if moved.chain([usual.into()]).map(|dir| host.resolve(dir)).any(overlaps) {
                units.insert(unit.into());
            }
        }
    }
    units
}

/// A `key = "/path"` line, as TOML and environment files both write it.
fn setting(host: &Host, file: &str, key: &str) -> Option<String> {
    let path = |line: &str| {
        let value = line.trim_start().strip_prefix(key)?.trim_start().strip_prefix('=')?.trim();
        value
            .trim_start_matches(['"', '\''])
            .split(['"', '\''])
            .next()
            .filter(|path| path.starts_with('/'))
            .map(str::to_owned)
    };
    host.read_text(file).ok()??.lines().find_map(path)
}
