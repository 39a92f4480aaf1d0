//! Reads how k3s or RKE2 is configured. The two differ only in their name.
//!
//! A setting can come from the unit's command line, from its environment, from config.yaml, or from a drop-in in
//! config.yaml.d. The kubelet's own flags are the items of the setting `kubelet-arg`.

use super::flags::Flags;
use crate::config::Flavor;
use crate::formats::unit_file::{Environment, Service};
use crate::formats::yaml::{self, Node};
use crate::sys::Host;
use crate::sys::file_set::FileSet;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The name of our drop-in. It sorts late, since a later file with a plain `kubelet-arg` would discard ours.
pub const OUR_DROP_IN: &str = "zzz-novanode.yaml";

/// How the unit starts k3s or RKE2.
pub struct Launch {
    flavor: Flavor,
    /// The program's own flags, not the kubelet's.
    pub flags: Flags,
    environment: Environment,
    /// The path of config.yaml, which need not exist.
    pub config_file: String,
}

impl Launch {
    /// Works out the unit's command line, and from that where the config is.
    pub fn read(host: &Host, flavor: Flavor, service: &Service) -> Result<Self> {
        let environment = service.environment(host)?;
        let flags = Flags(service.command(&environment));

        let config_file = if let Some(file) = variable(&environment, flavor, "CONFIG_FILE")
            && !file.is_empty()
        {
            file.to_owned()
        } else if let Some(file) = flags.get("config").or(flags.get("c")) {
            file.to_owned()
        } else {
            format!("/etc/rancher/{flavor}/config.yaml")
        };

        Ok(Self { flavor, flags, environment, config_file })
    }

    /// The path of our drop-in.
    pub fn our_drop_in(&self) -> PathBuf {
        self.drop_in_dir().join(OUR_DROP_IN)
    }

    fn drop_in_dir(&self) -> PathBuf {
        PathBuf::from(format!("{}.d", self.config_file))
    }
}

/// The value of one of the program's own variables, such as `K3S_DATA_DIR` for the suffix `DATA_DIR`.
fn variable<'a>(environment: &'a Environment, flavor: Flavor, suffix: &str) -> Option<&'a str> {
    let name = format!("{flavor}_{suffix}").to_uppercase();

    environment.get(&name).map(String::as_str)
}

/// One of the user's config files.
pub struct ConfigFile {
    pub path: PathBuf,
    pub document: Node,
}

/// One item of `kubelet-arg`.
pub struct KubeletArg {
    /// The flag as `name=value`, with or without dashes.
    pub text: String,
    /// The file or unit that it stands in.
    pub origin: String,
}

/// All that the user has told k3s or RKE2. Our own drop-in is left out.
pub struct RancherConfig {
    pub launch: Launch,
    /// The config files, in the order in which they apply.
    pub files: Vec<ConfigFile>,
}

impl RancherConfig {
    /// Reads the unit's environment files, config.yaml and its drop-ins.
    pub fn read(host: &Host, flavor: Flavor, service: &Service) -> Result<Self> {
        let launch = Launch::read(host, flavor, service)?;

        let mut paths = vec![PathBuf::from(&launch.config_file)];
        let drop_in_dir = launch.drop_in_dir();
        for name in host.list(&drop_in_dir)? {
            if is_users_drop_in(&name) {
                paths.push(drop_in_dir.join(name));
            }
        }

        let mut files = Vec::new();
        let mut file_set = FileSet::new(host);
        let mut parser = yaml::Series::forgiving();
        for path in paths {
            let Some(bytes) = file_set.read(&path)? else { continue };
            let document = parser.parse(&path.to_string_lossy(), &bytes)?;
            files.push(ConfigFile { path, document });
        }

        Ok(Self { launch, files })
    }

    /// The directory with the kubelet's credentials and its generated config.
    pub fn agent_dir(&self) -> PathBuf {
        self.data_dir().join("agent")
    }

    /// Whether the unit starts a server, as opposed to an agent.
    pub fn is_server(&self) -> bool {
        !self.launch.flags.0.iter().any(|word| word == "agent")
    }

    /// Whether a boolean setting is turned on, on the command line or in the files.
    pub fn is_on(&self, key: &str) -> bool {
        if self.launch.flags.is_on(key) {
            return true;
        }
        self.file_value(key).is_some_and(|node| node.boolean().unwrap_or(false))
    }

    /// Whether the program's own `node-ip` is set, on the command line or in the files.
    pub fn has_node_ip(&self) -> bool {
        let flags = &self.launch.flags;
        let is_a_flag = ["node-ip", "i"].iter().any(|name| flags.get(name).is_some() || flags.is_unknown(name));

        let values = ["node-ip", "node-ip+"].into_iter().filter_map(|key| self.file_value(key));
        is_a_flag || values.flat_map(Node::items).any(|item| item.text().is_ok_and(|text| !text.is_empty()))
    }

    /// The items of `kubelet-arg`: those from the files, and then those from the command line of `unit`.
    pub fn kubelet_args(&self, unit: &str) -> Vec<KubeletArg> {
        let mut args = Vec::new();

        for file in &self.files {
            file.apply_kubelet_args(&mut args);
        }
        for text in self.launch.flags.all("kubelet-arg") {
            args.push(KubeletArg { text: text.to_owned(), origin: format!("the ExecStart of {unit}") });
        }

        args
    }

    /// The directory in which the program keeps its state.
    fn data_dir(&self) -> PathBuf {
        let Launch { flavor, flags, environment, .. } = &self.launch;

        if let Some(dir) = flags.get("data-dir").or(flags.get("d")) {
            return dir.into();
        }
        if let Some(dir) = variable(environment, *flavor, "DATA_DIR") {
            return dir.into();
        }
        if let Some(node) = self.file_value("data-dir")
            && let Ok(dir) = node.text()
        {
            return dir.into();
        }
        Path::new("/var/lib/rancher").join(flavor.to_string())
    }

    /// The value of a key in the last file that has it.
    fn file_value(&self, key: &str) -> Option<&Node> {
        self.files.iter().rev().find_map(|file| file.document.get(key))
    }
}

impl ConfigFile {
    /// Applies this file to the list from earlier files. `kubelet-arg` replaces the list, and `kubelet-arg+` extends it.
    fn apply_kubelet_args(&self, args: &mut Vec<KubeletArg>) {
        for entry in self.document.entries().unwrap_or_default() {
            if entry.key.trim_end_matches('+') != "kubelet-arg" {
                continue;
            }
            if !entry.key.ends_with('+') {
                args.clear();
            }

            for item in entry.node.items() {
                if let Ok(text) = item.text() {
                    args.push(KubeletArg { text: text.to_owned(), origin: self.path.display().to_string() });
                }
            }
        }
    }
}

/// The command line that the kubelet gets from these items.
pub fn kubelet_flags(args: &[KubeletArg]) -> Flags {
    Flags(args.iter().map(|arg| format!("--{}", arg.text.trim_start_matches('-'))).collect())
}

/// Whether a file in config.yaml.d is one that the program reads, and not ours.
fn is_users_drop_in(name: &str) -> bool {
    let lower_case = name.to_lowercase();

    name != OUR_DROP_IN && (lower_case.ends_with(".yaml") || lower_case.ends_with(".yml"))
}
