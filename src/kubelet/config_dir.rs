//! A KubeletConfiguration drop-in, for any kubelet that runs with `--config-dir`.

use super::credentials::Credentials;
use super::{Proposal, Wanted, kubeadm};
use crate::config::Config;
use crate::formats::unit_file::Service;
use crate::formats::yaml;
use crate::sys::Host;
use anyhow::Result;
use std::path::PathBuf;

pub fn file(config: &Config) -> PathBuf {
    config.kubelet.config_dir.join("zz-novanode.conf")
}

pub(super) fn propose(host: &Host, wanted: &Wanted, service: Option<Service>) -> Result<Proposal> {
    let dir = &wanted.config.kubelet.config_dir;
    let (_, flags, mut theirs) = kubeadm::observe(host, service.as_ref().unwrap_or(&Service::default()))?;
    let is_unread = flags.get("config-dir").is_none_or(|read| host.resolve(read) != host.resolve(dir));
    let needs_ours = theirs.provider_id.is_none();
    theirs.provider_id = theirs.provider_id.or(super::Theirs::find(host, &flags, "", Some(dir))?.provider_id);
    let is_blanked = flags.all("provider-id").last() == Some(&"");
    let mut warnings = Vec::new();
    if wanted.config.kubelet.external_cloud_provider && theirs.cloud_provider.is_none() {
        warnings.push("a drop-in cannot set --cloud-provider=external; add it to the kubelet's flags".into());
    }
    // Written even without an ID, since the kubelet stops on a directory that is not there.
    let content = yaml::emit(&serde_json::json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "providerID": theirs.provider_id.is_none().then_some(&wanted.provider_id),
    }));
    let dir = dir.display();
    let obstacle = match service {
        None => Some(format!(
            "there is no such unit to check or hold; start your kubelet after `novanode boot`, with --config-dir={dir}"
        )),
        Some(_) if !needs_ours => None,
        Some(_) if is_unread => Some(format!("it will not read the drop-in until you add --config-dir={dir}")),
        Some(_) => is_blanked.then(|| "its empty --provider-id overrides the drop-in".into()),
    };
    Ok(Proposal {
        theirs,
        credentials: Credentials::of_kubelet(host, &flags),
        file: file(wanted.config),
        content: Some(content),
        obstacle,
        warnings,
    })
}
