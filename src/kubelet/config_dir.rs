//! The hand-off through a KubeletConfiguration drop-in, for any kubelet that runs with `--config-dir`.

use super::credentials::Credentials;
use super::flags::Flags;
use super::kubeadm::{self, Setup};
use super::proposal::{Proposal, Wanted};
use super::user_settings::UserSettings;
use crate::config::{Config, Flavor};
use crate::formats::unit_file::Service;
use crate::formats::yaml;
use crate::sys::Host;
use anyhow::Result;
use serde_json::json;
use std::path::{Path, PathBuf};

/// The path of our drop-in, or None if the config chooses another flavor.
pub fn drop_in_if_chosen(config: &Config) -> Option<PathBuf> {
    if config.kubelet.flavor != Flavor::ConfigDir {
        return None;
    }
    Some(drop_in(config))
}

/// The path of our drop-in.
fn drop_in(config: &Config) -> PathBuf {
    config.kubelet.config_dir.join("zz-novanode.conf")
}

/// Works out the drop-in. `service` is None if kubelet.service is not installed.
pub fn propose(host: &Host, wanted: &Wanted, service: Option<Service>) -> Result<Proposal> {
    let dir = &wanted.config.kubelet.config_dir;
    let is_installed = service.is_some();
    let service = service.unwrap_or_default();
    let Setup { flags, mut user_settings, environment } = Setup::read(host, &service)?;

    let obstacle = if !is_installed {
        Some(format!(
            "there is no such unit to check or hold; start your kubelet after `novanode boot`, with --config-dir={}",
            dir.display()
        ))
    } else if user_settings.provider_id.is_none() {
        why_drop_in_has_no_effect(host, &flags, dir)
    } else {
        None
    };

    // The user may have put an ID in the directory, even if the unit does not name that directory yet.
    let with_dir = UserSettings::find(host, &flags, "", Some(dir))?;
    if user_settings.provider_id.is_none() {
        user_settings.provider_id = with_dir.provider_id;
    }

    let mut warnings = Vec::new();
    if wanted.external_cloud_provider() && user_settings.cloud_provider.is_none() {
        warnings.push("a drop-in cannot set --cloud-provider=external; add it to the kubelet's flags".into());
    }

    // No drop-in can set the node IP, so that goes the way of kubeadm's flags.
    let mut flags_beside = None;
    if let Some(node_ip) = wanted.node_ip_for(&user_settings)
        && is_installed
    {
        let flags = [format!("node-ip={node_ip}")];
        flags_beside = kubeadm::carrier_assignment(host, &service, &environment, &flags)?;
        if flags_beside.is_none() {
            warnings.push(kubeadm::warning_of_lost_flags(&service, &flags));
        }
    }

    // The file is written even without an ID, since the kubelet stops on a directory that is not there.
    let our_id = if user_settings.provider_id.is_none() { Some(&wanted.provider_id) } else { None };
    let content = yaml::emit(&json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "providerID": our_id,
    }));

    Ok(Proposal {
        user_settings,
        credentials: Credentials::of_kubelet(host, &flags),
        file: drop_in(wanted.config),
        content: Some(content),
        flags_beside,
        obstacle,
        warnings,
        warning_at_start: None,
    })
}

/// Why a kubelet with these flags would not take its ID from a drop-in in `dir`. None if it would.
fn why_drop_in_has_no_effect(host: &Host, flags: &Flags, dir: &Path) -> Option<String> {
    let reads_dir = flags.get("config-dir").is_some_and(|named| host.resolve(named) == host.resolve(dir));
    if !reads_dir {
        return Some(format!("it will not read the drop-in until you add --config-dir={}", dir.display()));
    }

    if flags.all("provider-id").last() == Some(&"") {
        return Some("its empty --provider-id overrides the drop-in".into());
    }
    None
}
