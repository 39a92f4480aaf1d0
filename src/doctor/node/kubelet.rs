//! The kubelet as it runs, and as its unit would start it next.

use super::{or_note_gap, swap};
use crate::duration::Wait;
use crate::formats::unit_file::Service;
use crate::formats::yaml;
use crate::kubelet::{Flags, UNIT};
use crate::sys::background::Background;
use crate::sys::{Host, command};
use crate::text::quoted;
use anyhow::{Context, Result};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

/// Where the kubelet's kubeconfig is: under kubeadm and kubespray, under k3s, and under RKE2.
const KUBECONFIGS: [&str; 3] = [
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
];
/// Flags that installers used to set, each with the first minor release that stops on it.
const REMOVED_FLAGS: [(&str, u32); 12] = [
    ("network-plugin", 24),
    ("cni-bin-dir", 24),
    ("cni-conf-dir", 24),
    ("docker-endpoint", 24),
    ("image-pull-progress-deadline", 24),
    ("dynamic-config-dir", 24),
    ("logtostderr", 26),
    ("log-dir", 26),
    ("container-runtime", 27),
    ("keep-terminated-pod-volumes", 31),
    ("cloud-config", 34),
    ("pod-infra-container-image", 35),
];
/// The minor release that lost the built-in OpenStack provider.
const NO_BUILT_IN_PROVIDER: u32 = 26;
/// How long `kubelet --version` may take.
const VERSION_LIMIT: Wait = Wait::seconds(3);
/// The user and the group that have no rights.
const NOBODY: u32 = 65534;

/// What is known of the kubelet. Its process and its unit differ from an edit until the next restart.
pub struct Kubelet {
    /// The command line of its process. None if it is not running.
    pub running: Option<Flags>,
    /// The command line in kubelet.service. None if there is no such unit.
    pub configured: Option<Flags>,
    /// The minor release of the unit's program. It is asked for only when a flag depends on it.
    pub minor_version: Option<u32>,
    /// Its kubeconfig, which it has once it has joined a cluster.
    pub kubeconfig: Option<PathBuf>,
    /// A file that its `--cloud-config` names, and that is not there.
    pub missing_cloud_config: Option<String>,
    /// The swap areas that are in use, if it is set to fail on any.
    pub fatal_swaps: Vec<String>,
    /// The node's host name, after which it calls the Node by default.
    pub hostname: Option<String>,
}

/// A flag that some release of the kubelet has dropped.
pub struct OutdatedFlag {
    /// Its name, without the dashes.
    pub name: &'static str,
    /// The first minor release that stops on it.
    pub dropped_in: u32,
}

impl Kubelet {
    /// Looks at the kubelet's process, its unit and the files that they name.
    pub fn observe(host: &Host, gaps: &mut Vec<String>) -> Self {
        let mut kubelet = Self {
            running: running_command(host),
            configured: or_note_gap(configured_command(host), gaps).flatten(),
            minor_version: None,
            kubeconfig: None,
            missing_cloud_config: None,
            fatal_swaps: Vec::new(),
            hostname: host.attribute("/proc/sys/kernel/hostname"),
        };
        kubelet.kubeconfig = kubelet.find_kubeconfig(host);
        kubelet.missing_cloud_config = kubelet.find_missing_cloud_config(host);
        kubelet.fatal_swaps = kubelet.configured.as_ref().map(|flags| swap::fatal_to(host, flags)).unwrap_or_default();

        if let Some(flags) = &kubelet.configured
            && !kubelet.outdated_flags().is_empty()
        {
            log::debug!("asking the kubelet for its version, since some release has dropped one of its flags");
            let version =
                ask_minor_version(host, flags).context("whether the kubelet's release still has all of its flags");
            kubelet.minor_version = or_note_gap(version, gaps);
        }

        if kubelet.flags().is_none() && kubelet.has_joined() {
            gaps.push("the kubelet's arguments: it has no process or unit of its own, as under k3s".into());
        }
        kubelet
    }

    /// Whether it has joined a cluster.
    pub fn has_joined(&self) -> bool {
        self.kubeconfig.is_some()
    }

    /// The command line of the process, or else of the unit.
    pub fn flags(&self) -> Option<&Flags> {
        self.running.as_ref().or(self.configured.as_ref())
    }

    /// The value of one flag in that command line.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags()?.get(name)
    }

    /// The `--root-dir` of the process and that of the unit, where they have one.
    pub fn root_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = Vec::new();
        for flags in self.running.iter().chain(&self.configured) {
            if let Some(dir) = flags.get("root-dir") {
                dirs.push(dir.into());
            }
        }
        dirs
    }

    /// The unit's flags that some release has dropped.
    pub fn outdated_flags(&self) -> Vec<OutdatedFlag> {
        let Some(flags) = &self.configured else {
            return Vec::new();
        };

        let mut outdated = Vec::new();
        for (name, dropped_in) in REMOVED_FLAGS {
            if !flags.all(name).is_empty() {
                outdated.push(OutdatedFlag { name, dropped_in });
            }
        }
        if flags.get("cloud-provider") == Some("openstack") {
            outdated.push(OutdatedFlag { name: "cloud-provider=openstack", dropped_in: NO_BUILT_IN_PROVIDER });
        }
        outdated
    }

    /// The kubeconfig that its flag names, or else the first of the usual ones that exists.
    fn find_kubeconfig(&self, host: &Host) -> Option<PathBuf> {
        if let Some(named) = self.flag("kubeconfig")
            && may_exist(host, named)
        {
            return Some(named.into());
        }

        // Some installers give kubeadm's name for the kubeconfig to the kubelet's own config.
        let is_kubeconfig = |path: &&str| may_exist(host, path) && !is_kubelet_config(host, path);
        KUBECONFIGS.into_iter().filter(|&path| self.flag("config") != Some(path)).find(is_kubeconfig).map(PathBuf::from)
    }

    /// The `--cloud-config` of the unit, or else of the process, that names a file which is not there.
    fn find_missing_cloud_config(&self, host: &Host) -> Option<String> {
        for flags in self.configured.iter().chain(&self.running) {
            if let Some(path) = flags.get("cloud-config")
                && !may_exist(host, path)
            {
                return Some(path.into());
            }
        }
        None
    }
}

/// Whether a file is not known to be missing. One that we may not look for is not thereby missing.
fn may_exist(host: &Host, path: &str) -> bool {
    host.path(path).try_exists().unwrap_or(true)
}

/// Whether a file says that it is a KubeletConfiguration.
fn is_kubelet_config(host: &Host, path: &str) -> bool {
    setting_in(host, Path::new(path), "kind").as_deref() == Some("KubeletConfiguration")
}

/// The value of a key at the top of a YAML file. None too if the file cannot be read, which the kubelet will report.
pub fn setting_in(host: &Host, path: &Path, key: &str) -> Option<String> {
    let document = yaml::parse_forgiving("", &host.read(path).ok()??).ok()?;

    Some(document.get(key)?.text().ok()?.to_owned())
}

/// The command line of the kubelet's process.
fn running_command(host: &Host) -> Option<Flags> {
    for name in host.list("/proc").ok()? {
        let is_process = name.parse::<u32>().is_ok();
        if is_process
            && is_the_nodes_kubelet(host, &name)
            && let Some(command) = host.attribute(format!("/proc/{name}/cmdline"))
            && !command.is_empty()
        {
            log::debug!("the kubelet is process {name}");
            return Some(Flags(command.split('\0').map(String::from).collect()));
        }
    }
    None
}

/// Whether a process is the kubelet. Anyone can give one that name, so only root's counts, and only outside containers.
fn is_the_nodes_kubelet(host: &Host, pid: &str) -> bool {
    if host.attribute(format!("/proc/{pid}/comm")).as_deref() != Some("kubelet") {
        return false;
    }

    let status = host.attribute(format!("/proc/{pid}/status")).unwrap_or_default();
    let is_roots = status_field(&status, "Uid:").is_some_and(|ids| ids.iter().all(|&id| id == "0"));
    // A process has one ID for each PID namespace that it is in.
    let is_outside_containers = status_field(&status, "NSpid:").is_none_or(|ids| ids.len() == 1);
    is_roots && is_outside_containers
}

/// The words after `label` in the text of /proc/PID/status.
fn status_field<'a>(status: &'a str, label: &str) -> Option<Vec<&'a str>> {
    let rest = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(rest.split_whitespace().collect())
}

/// The command line that kubelet.service would start, with its variables filled in.
fn configured_command(host: &Host) -> Result<Option<Flags>> {
    let Some(service) = Service::load(host, UNIT)? else {
        return Ok(None);
    };

    let environment = service.environment(host)?;
    let command = service.command(&environment);
    Ok(if command.is_empty() { None } else { Some(Flags(command)) })
}

/// Runs `kubelet --version`. It runs the unit's program, never one that /proc names, and with no rights.
fn ask_minor_version(host: &Host, configured: &Flags) -> Result<u32> {
    let program = configured.0.iter().map(Path::new).find(|word| word.is_absolute() && word.ends_with("kubelet"));
    let program = host.path(program.context("its unit starts it through another program")?);

    let mut command = command::new(&program.to_string_lossy())?;
    command.arg("--version").env_clear().current_dir("/");
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }

    let running = Background::start(VERSION_LIMIT, move || command::run(&mut command));
    let output = running.wait().context("it gave no version")??;
    minor_version_in(&output).with_context(|| format!("it gives its version as {}", quoted(&output)))
}

/// The 31 in "Kubernetes v1.31.2".
fn minor_version_in(output: &str) -> Option<u32> {
    let (_, after_major) = output.split_once("v1.")?;
    after_major.split('.').next()?.parse().ok()
}
