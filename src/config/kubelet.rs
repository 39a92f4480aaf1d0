//! The `kubelet:` part of the config.

use super::mistake::Mistake;
use super::{field, values};
use crate::text::unknown_word;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;
use strum::{Display, EnumString, VariantNames};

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

/// What runs the kubelet, and so which file gives it the provider ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_word::<Flavor>)]
pub enum Flavor {
    /// Whatever is found installed.
    Auto,
    Kubeadm,
    K3s,
    Rke2,
    /// Any kubelet that runs with `--config-dir`.
    ConfigDir,
    /// Leave the kubelet alone.
    None,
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
