//! The kubelet's arguments.

use crate::config::Config;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::kubelet::Kubelet;

const WHERE: &str = "`systemctl cat kubelet` names the files; kubeadm's is /var/lib/kubelet/kubeadm-flags.env";

pub fn check(kubelet: &Kubelet, config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (flag, dropped_in) in kubelet.outdated_flags() {
        if let Some(minor) = kubelet.minor_version.filter(|&minor| minor >= dropped_in) {
            let message = format!("the kubelet cannot start with --{flag}");
            let evidence = format!("kubelet.service passes it to release 1.{minor}, and 1.{dropped_in} dropped it");
            findings.push(Kind::KubeletFlagRemoved.found(message, &["remove the flag", WHERE]).because([evidence]));
        }
    }
    if let Some(path) = &kubelet.missing_cloud_config {
        let fix = "remove --cloud-config: with an external cloud provider, only the controllers read that file";
        let finding = Kind::KubeletCloudConfigMissing.found("the kubelet's --cloud-config is not there", &[fix, WHERE]);
        findings.push(finding.because([format!("there is no {path}")]));
    }
    let has_joined = kubelet.kubeconfig.is_some();
    if has_joined && kubelet.running.is_none() && kubelet.configured.is_some() {
        let finding =
            Kind::KubeletNotRunning.found("the kubelet is not running", &["`journalctl -u kubelet` says why"]);
        findings.push(finding.because(["it has a unit and a kubeconfig, and no process".into()]));
    }
    // A unit that starts a wrapper shows none of the flags.
    let has_flags = kubelet.flag("kubeconfig").is_some() || kubelet.running.is_some();
    if config.kubelet.external_cloud_provider && has_joined && has_flags && kubelet.flag("cloud-provider").is_none() {
        let fix = "run `novanode boot` and restart the kubelet; a Node that joined without it has to be deleted and join again";
        let finding = Kind::KubeletNotExternal.found("the kubelet does not use the external cloud provider", &[fix]);
        findings.push(finding.because(["its arguments have no --cloud-provider=external".into()]));
    }
    findings
}
