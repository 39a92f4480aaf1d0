//! A KubeletConfiguration drop-in, for any kubelet that runs with `--config-dir`.

use super::credentials::Credentials;
use super::{Proposal, Wanted, kubeadm};
use crate::config::Config;
use crate::host::Host;
use crate::host::unit_file::Service;
use crate::yaml;
use anyhow::Result;
use std::path::PathBuf;

pub fn file(config: &Config) -> PathBuf {
    config.kubelet.config_dir.join("zz-novanode.conf")
}

pub(super) fn propose(host: &Host, wanted: &Wanted, service: Option<Service>) -> Result<Proposal> {
    let dir = &wanted.config.kubelet.config_dir;
    let (_, flags, mut theirs) = kubeadm::observe(host, service.as_ref().unwrap_or(&Service::default()))?;
    theirs.provider_id = theirs.provider_id.or(super::Theirs::find(host, &flags, "", Some(dir))?.provider_id);
    let mut warnings = Vec::new();
    if service.is_none() {
        warnings.push(format!("there is no kubelet.service to check or hold; start your kubelet after `novanode boot`, with --config-dir={}", dir.display()));
    } else if flags.get("config-dir").is_none_or(|read| host.resolve(read) != host.resolve(dir)) {
        warnings
            .push(format!("kubelet.service will not see the provider ID until you add --config-dir={}", dir.display()));
    } else if flags.all("provider-id").last() == Some(&"") {
        warnings.push("kubelet.service will not see the provider ID while it has an empty --provider-id".into());
    }
    if wanted.config.kubelet.external_cloud_provider && theirs.cloud_provider.is_none() {
        warnings.push("a drop-in cannot set --cloud-provider=external; add it to the kubelet's flags".into());
    }
    // Written even without an ID, since the kubelet stops on a directory that is not there.
    let content = yaml::emit(&serde_json::json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "providerID": theirs.provider_id.is_none().then_some(&wanted.provider_id),
    }));
    Ok(Proposal {
        theirs,
        credentials: Credentials::of_kubelet(host, &flags),
        file: file(wanted.config),
        content: Ok(Some(content)),
        warnings,
    })
}
