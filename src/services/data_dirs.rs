//! Where the container runtimes and etcd keep their data, by all the usual ways to move it.

use crate::formats::unit_file::Service;
use crate::formats::yaml;
use crate::kubelet::Flags;
use crate::sys::Host;
use std::path::PathBuf;

/// A service that `required-by: auto` gates when its data is on the volume.
pub struct KnownService {
    pub unit: &'static str,
    usual_dir: &'static str,
    /// Files of `key = "/path"` lines, each with a key that moves the data.
    settings: &'static [(&'static str, &'static str)],
    /// Flags and variables in its unit that do.
    flags: &'static [&'static str],
    variables: &'static [&'static str],
    /// A YAML or JSON config whose keys are named as its flags are.
    config_file: Option<&'static str>,
}

pub const KNOWN_SERVICES: [KnownService; 4] = [
    KnownService {
        unit: "containerd.service",
        usual_dir: "/var/lib/containerd",
        settings: &[("/etc/containerd/config.toml", "root")],
        flags: &["root"],
        variables: &[],
        config_file: None,
    },
    KnownService {
        unit: "crio.service",
        usual_dir: "/var/lib/containers/storage",
        settings: &[("/etc/containers/storage.conf", "graphroot"), ("/etc/crio/crio.conf", "root")],
        flags: &["root", "r"],
        variables: &["CONTAINER_ROOT"],
        config_file: None,
    },
    KnownService {
        unit: "docker.service",
        usual_dir: "/var/lib/docker",
        settings: &[],
        flags: &["data-root", "graph", "g"],
        variables: &[],
        config_file: Some("/etc/docker/daemon.json"),
    },
    KnownService {
        unit: "etcd.service",
        usual_dir: "/var/lib/etcd",
        settings: &[
            ("/etc/default/etcd", "ETCD_DATA_DIR"),
            ("/etc/etcd.env", "ETCD_DATA_DIR"),
            ("/etc/etcd/etcd.conf", "ETCD_DATA_DIR"),
        ],
        flags: &["data-dir", "wal-dir"],
        variables: &["ETCD_DATA_DIR", "ETCD_WAL_DIR"],
        config_file: None,
    },
];

impl KnownService {
    /// Every directory that any source names, with its symlinks resolved. To gate on one too many is the safe mistake.
    pub fn data_dirs(&self, host: &Host) -> Vec<PathBuf> {
        let mut dirs = vec![self.usual_dir.to_owned()];
        let mut config_files = Vec::from_iter(self.config_file.map(String::from));

        for (file, key) in self.settings {
            dirs.extend(setting(host, file, key));
        }

        if let Ok(Some(service)) = Service::load(host, self.unit)
            && let Ok(environment) = service.environment(host)
        {
            let flags = Flags(service.command(&environment));
            dirs.extend(self.flags.iter().filter_map(|name| flags.get(name)).map(String::from));
            dirs.extend(self.variables.iter().filter_map(|name| environment.get(*name)).cloned());

            // containerd and CRI-O can be given another file in the place of their usual one.
            for file in ["config", "c"].iter().filter_map(|name| flags.get(name)) {
                dirs.extend(setting(host, file, "root"));
            }

            config_files.extend(flags.get("config-file").map(String::from));
            config_files.extend(environment.get("ETCD_CONFIG_FILE").cloned());
        }

        for file in config_files {
            dirs.extend(self.dirs_in_config(host, &file).unwrap_or_default());
        }

        dirs.retain(|dir| dir.starts_with('/'));
        log::debug!("{} may keep its data in {}", self.unit, dirs.join(", "));
        dirs.iter().map(|dir| host.resolve(dir)).collect()
    }

    /// None if the file is missing or damaged. The service itself then does not start from it either.
    fn dirs_in_config(&self, host: &Host, file: &str) -> Option<Vec<String>> {
        let bytes = host.read(file).ok()??;

        // JSON may be indented with tabs, which YAML may not.
        if let Ok(json) = serde_json::from_slice::<serde_json::Value>(&bytes) {
            return Some(self.flags.iter().filter_map(|key| json.get(key)?.as_str()).map(String::from).collect());
        }
        let document = yaml::parse_forgiving(file, &bytes).ok()?;
        Some(self.flags.iter().filter_map(|key| document.get(key)?.text().ok()).map(String::from).collect())
    }
}

/// The values of the `key = "/path"` lines in a file, as TOML and environment files both write them.
fn setting(host: &Host, file: &str, key: &str) -> Vec<String> {
    let text = host.read_text(file).unwrap_or_default().unwrap_or_default();
    let mut values = Vec::new();

    for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
        if name.trim() == key {
            let unquoted = value.trim().trim_start_matches(['"', '\'']).split(['"', '\'']).next();
            values.extend(unquoted.map(String::from));
        }
    }
    values
}
