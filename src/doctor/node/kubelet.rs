//! The kubelet as it runs, and as its unit would start it next.

use super::or_gap;
use crate::doctor::in_background;
use crate::duration::Wait;
use crate::formats::unit_file::Service;
use crate::kubelet::{Flags, UNIT};
use crate::sys::Host;
use crate::sys::command;
use anyhow::{Context, Result};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

/// kubeadm's and kubespray's, k3s's, and RKE2's.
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
/// The release that lost the built-in OpenStack provider.
const NO_BUILT_IN_PROVIDER: u32 = 26;
const VERSION_LIMIT: Wait = Wait::seconds(3);
const NOBODY: u32 = 65534;

pub struct Kubelet {
    pub running: Option<Flags>,
    /// From kubelet.service.
    pub configured: Option<Flags>,
    /// Of the unit's program. It is asked for only when a flag depends on it.
    pub minor_version: Option<u32>,
    pub kubeconfig: Option<PathBuf>,
    pub missing_cloud_config: Option<String>,
    pub hostname: Option<String>,
}

impl Kubelet {
    pub fn observe(host: &Host, gaps: &mut Vec<String>) -> Self {
        let mut kubelet = Self {
            running: running(host),
            configured: or_gap(configured(host), gaps).flatten(),
            minor_version: None,
            kubeconfig: None,
            missing_cloud_config: None,
            hostname: host.attribute("/proc/sys/kernel/hostname"),
        };
        let candidates =
            kubelet.flag("kubeconfig").map(PathBuf::from).into_iter().chain(KUBECONFIGS.map(PathBuf::from));
        kubelet.kubeconfig = candidates.into_iter().find(|path| may_exist(host, path));
        let named = [&kubelet.configured, &kubelet.running].into_iter().flatten().filter_map(|f| f.get("cloud-config"));
        kubelet.missing_cloud_config = named.map(String::from).find(|path| !may_exist(host, path.as_ref()));
        if let Some(flags) = kubelet.configured.as_ref().filter(|_| !kubelet.outdated_flags().is_empty()) {
            let version =
                minor_version(host, flags).context("whether the kubelet's release still has all of its flags");
            kubelet.minor_version = or_gap(version, gaps);
        }
        if kubelet.flags().is_none() && kubelet.kubeconfig.is_some() {
            gaps.push("the kubelet's arguments: it has no process or unit of its own, as under k3s".into());
        }
        kubelet
    }

    pub fn flags(&self) -> Option<&Flags> {
        self.running.as_ref().or(self.configured.as_ref())
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags()?.get(name)
    }

    /// Of the process and of the unit, which differ until a restart.
    pub fn root_dirs(&self) -> Vec<PathBuf> {
        let named = [&self.running, &self.configured].into_iter().flatten().filter_map(|flags| flags.get("root-dir"));
        named.map(PathBuf::from).collect()
    }

    /// The unit's flags that some release has dropped, each with that release.
    pub fn outdated_flags(&self) -> Vec<(&'static str, u32)> {
        let Some(flags) = &self.configured else { return Vec::new() };
        let built_in = (flags.get("cloud-provider") == Some("openstack"))
            .then_some(("cloud-provider=openstack", NO_BUILT_IN_PROVIDER));
        REMOVED_FLAGS.into_iter().filter(|(name, _)| !flags.all(name).is_empty()).chain(built_in).collect()
    }
}

/// A file that we may not look for is not thereby missing.
fn may_exist(host: &Host, path: &Path) -> bool {
    host.path(path).try_exists().unwrap_or(true)
}

/// Anyone can call a process "kubelet", so only root's counts, and only outside any container.
fn running(host: &Host) -> Option<Flags> {
    let is_kubelet = |pid: &String| {
        let status = || host.attribute(format!("/proc/{pid}/status")).unwrap_or_default();
        let is_of_host = |status: String| {
            let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::split_whitespace);
            field("Uid:").is_some_and(|mut ids| ids.all(|id| id == "0"))
                && field("NSpid:").is_none_or(|ids| ids.count() == 1)
        };
        host.attribute(format!("/proc/{pid}/comm")).as_deref() == Some("kubelet") && is_of_host(status())
    };
    let pids = host.list("/proc").ok()?.into_iter().filter(|name| name.parse::<u32>().is_ok());
    let mut commands = pids.filter(is_kubelet).filter_map(|pid| host.attribute(format!("/proc/{pid}/cmdline")));
    Some(Flags(commands.find(|command| !command.is_empty())?.split('\0').map(Into::into).collect()))
}

fn configured(host: &Host) -> Result<Option<Flags>> {
    let Some(service) = Service::load(host, UNIT)? else { return Ok(None) };
    let command = service.command(&service.environment_with(host, "", "")?);
    Ok((!command.is_empty()).then_some(Flags(command)))
}

/// Runs the unit's program, never one that /proc names, and with no rights.
fn minor_version(host: &Host, flags: &Flags) -> Result<u32> {
    let program = flags.0.iter().map(Path::new).find(|word| word.is_absolute() && word.ends_with("kubelet"));
    let program = host.path(program.context("its unit starts it through another program")?);
    let mut command = command::new(&program.to_string_lossy())?;
    command.arg("--version").env_clear().current_dir("/");
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let said = in_background(VERSION_LIMIT, move || command::run(&mut command))().context("it gave no version")??;
    let minor = said.split_once("v1.").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    minor.with_context(|| format!("it gives its version as {}", crate::text::quoted(&said)))
}
