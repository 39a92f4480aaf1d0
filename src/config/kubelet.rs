//! The `kubelet:` part of the config.

use super::mistake::Mistake;
use super::{field, values};
use crate::formats::yaml::choices;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;

/// How the kubelet is given its provider ID.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KubeletConfig {
    pub flavor: Flavor,
    /// Where the flavor `config-dir` puts its drop-in.
    #[serde(deserialize_with = "config_dir")]
    pub config_dir: PathBuf,
    /// Whether the provider ID includes the region.
    pub regional_provider_id: bool,
    /// Whether the kubelet also gets `--cloud-provider=external`.
    pub external_cloud_provider: bool,
}

choices! {
    Flavor { Auto = "auto", Kubeadm = "kubeadm", K3s = "k3s", Rke2 = "rke2", ConfigDir = "config-dir", None = "none" }
}

impl Default for KubeletConfig {
    fn default() -> Self {
        Self {
            flavor: Flavor::Auto,
            config_dir: "/etc/kubernetes/kubelet.conf.d".into(),
            regional_provider_id: false,
            external_cloud_provider: true,
        }
    }
}

impl KubeletConfig {
    /// Checks that a regional provider ID has a region that it can hold.
    pub(super) fn check(&self, region: Option<&str>) -> Result<(), Mistake> {
        if !self.regional_provider_id {
            return Ok(());
        }

        let why = match region {
            None => "regional-provider-id needs a top-level `region`",
            Some(region) if region.contains(['/', '"', '\\']) => {
                "a region with a slash, backslash or quote cannot be part of a provider ID"
            }
            Some(_) => return Ok(()),
        };
        Err(Mistake::new(&["kubelet", "regional-provider-id"], why))
    }
}

/// Reads `config-dir`.
fn config_dir<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
    field::one(input, values::absolute_path)
}
