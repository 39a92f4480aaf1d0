//! The hand-off to k3s and RKE2, through a drop-in of their own config that extends `kubelet-arg`.

use super::credentials::Credentials;
use super::gated_units;
use super::proposal::{Proposal, Wanted};
use super::rancher_config::{Launch, OUR_DROP_IN, RancherConfig, kubelet_flags};
use super::user_settings::UserSettings;
use crate::config::{Config, Flavor};
use crate::formats::unit_file::Service;
use crate::formats::yaml;
use crate::sys::Host;
use crate::sys::systemd::wants_link;
use anyhow::Result;
use serde_json::json;
use std::path::PathBuf;

/// The path of our drop-in for a unit, whether that is installed or not.
pub fn drop_in(host: &Host, flavor: Flavor, unit: &str) -> Result<PathBuf> {
    let service = Service::load(host, unit)?.unwrap_or_default();

    Ok(Launch::read(host, flavor, &service)?.our_drop_in())
}

/// The credentials of the kubelet that `service` runs.
pub fn credentials(host: &Host, flavor: Flavor, service: &Service) -> Result<Credentials> {
    let config = RancherConfig::read(host, flavor, service)?;

    Ok(Credentials::of_agent(host, flavor, &config.agent_dir()))
}

/// Whether to write the drop-in for a unit that is not installed.
///
/// That is done if our config or the program's own directory announces the program. Its server and its agent read the
/// same file, so only the first of the two units counts, and only while neither is installed.
pub fn is_expected(host: &Host, config: &Config, flavor: Flavor, unit: &str) -> bool {
    if gated_units(flavor).any(|sibling| Service::is_installed(host, sibling)) {
        return false;
    }
    if gated_units(flavor).next() != Some(unit) {
        return false;
    }

    config.kubelet.flavor == flavor || host.exists(format!("/etc/rancher/{flavor}"))
}

/// Works out the drop-in. For a unit that is not installed, `service` is empty.
pub fn propose(host: &Host, wanted: &Wanted, flavor: Flavor, unit: &str, service: &Service) -> Result<Proposal> {
    let config = RancherConfig::read(host, flavor, service)?;
    let config_file = &config.launch.config_file;
    let user_settings = user_settings(host, &config, unit)?;
    let missing_flags = wanted.missing_flags(&user_settings);

    let mut content = None;
    let mut obstacle = None;
    if !missing_flags.is_empty() {
        obstacle = why_drop_in_is_discarded(&config);
        if obstacle.is_none() {
            // The program needs the node IP for its own use, and with an external cloud controller it passes only a
            // single address on to the kubelet.
            let node_ip = wanted.node_ip_for(&user_settings);
            content = Some(yaml::emit(&json!({"node-ip": node_ip, "kubelet-arg+": missing_flags})));
        }
    }

    let mut warnings = Vec::new();
    let mut warning_at_start = None;
    if wanted.external_cloud_provider() && config.is_server() && !config.is_on("disable-cloud-controller") {
        let warning = format!(
            "{flavor}'s built-in cloud controller is still on, and competes with OpenStack's\n\
             on servers, set `disable-cloud-controller: true` in {config_file}"
        );
        if is_the_unit_in_use(host, flavor, unit) {
            warnings.push(warning);
        } else {
            warning_at_start = Some(warning);
        }
    }

    let unit_has_kubelet_args = !config.launch.flags.all("kubelet-arg").is_empty();
    if flavor == Flavor::Rke2 && content.is_some() && unit_has_kubelet_args {
        warnings.push(format!(
            "--kubelet-arg in {unit} may replace the list in the config files; move it to {config_file}"
        ));
    }

    Ok(Proposal {
        user_settings,
        credentials: Credentials::of_agent(host, flavor, &config.agent_dir()),
        file: config.launch.our_drop_in(),
        content,
        flags_beside: None,
        obstacle,
        warnings,
        warning_at_start,
    })
}

/// Whether the node surely runs this unit, and not the other of the program's two. RKE2 installs both everywhere.
fn is_the_unit_in_use(host: &Host, flavor: Flavor, unit: &str) -> bool {
    let is_enabled = host.entry(wants_link("multi-user.target", unit)).symlink_metadata().is_ok();
    let installed: Vec<&str> = gated_units(flavor).filter(|unit| Service::is_installed(host, unit)).collect();

    is_enabled || installed == [unit]
}

/// What the user has set in `kubelet-arg`, and in the kubelet's own config files.
pub fn user_settings(host: &Host, config: &RancherConfig, unit: &str) -> Result<UserSettings> {
    let args = config.kubelet_args(unit);
    let origin = match args.iter().rfind(|arg| arg.text.contains("provider-id")) {
        Some(arg) => arg.origin.as_str(),
        None => "",
    };
    let kubelet_config_dir = config.agent_dir().join("etc/kubelet.conf.d");

    let mut settings = UserSettings::find(host, &kubelet_flags(&args), origin, Some(&kubelet_config_dir))?;
    settings.has_node_ip |= config.has_node_ip();
    Ok(settings)
}

/// Names the user's drop-in that applies after ours and replaces the list, if there is one.
fn why_drop_in_is_discarded(config: &RancherConfig) -> Option<String> {
    let ours = config.launch.our_drop_in();

    for file in &config.files {
        let applies_later = file.path.parent() == ours.parent() && file.path > ours;

        if applies_later && file.document.get("kubelet-arg").is_some() {
            return Some(format!(
                "{} sorts after {OUR_DROP_IN} and replaces the list; write `kubelet-arg+` there",
                file.path.display()
            ));
        }
    }
    None
}
