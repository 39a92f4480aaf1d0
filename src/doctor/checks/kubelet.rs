//! Whether the kubelet runs, can start again, and uses the external cloud provider.

use super::found;
use crate::config::Config;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::Setup;
use crate::doctor::node::kubelet::{Kubelet, OutdatedFlag};

/// The step that says where a flag is set.
const WHERE: &str = "`systemctl cat kubelet` names the files; kubeadm's is /var/lib/kubelet/kubeadm-flags.env";

/// Checks the kubelet's process and arguments.
pub fn check(setup: &Setup, config: &Config) -> Vec<Finding> {
    let kubelet = &setup.kubelet;
    let mut findings = found([check_cloud_config(kubelet)]);

    // `service-held` says why such a kubelet is down, and it gets novanode's flags only as it passes its gate.
    let is_held =
        kubelet.running.is_none() && setup.installation.shut_gates.iter().any(|row| row.unit == "kubelet.service");
    if !is_held {
        findings.extend(found([check_running(kubelet), check_provider(kubelet, config)]));
    }

    findings.extend(check_removed_flags(kubelet));
    findings
}

/// Finds the unit's flags that the installed release no longer has.
fn check_removed_flags(kubelet: &Kubelet) -> Vec<Finding> {
    let Some(minor) = kubelet.minor_version else {
        return Vec::new();
    };

    let mut findings = Vec::new();
    for OutdatedFlag { name, dropped_in } in kubelet.outdated_flags() {
        if minor >= dropped_in {
            let finding = Finding::new(Kind::KubeletFlagRemoved, format!("the kubelet cannot start with --{name}"))
                .with_evidence(format!("kubelet.service passes it to release 1.{minor}, and 1.{dropped_in} dropped it"))
                .with_fix("remove the flag")
                .with_fix(WHERE);
            findings.push(finding);
        }
    }
    findings
}

/// Finds a `--cloud-config` that names no file.
fn check_cloud_config(kubelet: &Kubelet) -> Option<Finding> {
    let path = kubelet.missing_cloud_config.as_ref()?;
    let finding = Finding::new(Kind::KubeletCloudConfigMissing, "the kubelet's --cloud-config is not there")
        .with_evidence(format!("there is no {path}"))
        .with_fix("remove --cloud-config: with an external cloud provider, only the controllers read that file")
        .with_fix(WHERE);
    Some(finding)
}

/// Finds a kubelet that has joined a cluster and has a unit, but no process.
fn check_running(kubelet: &Kubelet) -> Option<Finding> {
    let should_run = kubelet.has_joined() && kubelet.configured.is_some();
    if !should_run || kubelet.running.is_some() {
        return None;
    }

    let finding = Finding::new(Kind::KubeletNotRunning, "the kubelet is not running")
        .with_evidence("it has a unit and a kubeconfig, and no process");
    if kubelet.fatal_swaps.is_empty() {
        return Some(finding.with_fix("`journalctl -u kubelet` says why"));
    }

    let finding = finding
        .with_evidence(format!("swap is on ({}), and it does not start with that", kubelet.fatal_swaps.join(", ")))
        .with_fix(
            "run `swapoff -a` and take swap out of /etc/fstab, or set `failSwapOn: false` in the kubelet's config",
        )
        .with_fix("`journalctl -u kubelet` says whether there is another cause");
    Some(finding)
}

/// Finds a kubelet that has joined a cluster with no cloud provider, though the config asks for the external one.
fn check_provider(kubelet: &Kubelet, config: &Config) -> Option<Finding> {
    let should_have_flag = config.kubelet.external_cloud_provider && kubelet.has_joined();
    // A unit that starts a wrapper shows none of the flags.
    let are_flags_known = kubelet.flag("kubeconfig").is_some() || kubelet.running.is_some();
    if !should_have_flag || !are_flags_known || kubelet.flag("cloud-provider").is_some() {
        return None;
    }

    let finding = Finding::new(Kind::KubeletNotExternal, "the kubelet does not use the external cloud provider")
        .with_evidence("its arguments have no --cloud-provider=external")
        .with_fix(
            "run `novanode boot` and restart the kubelet; \
             a Node that joined without it has to be deleted and join again",
        );
    Some(finding)
}
