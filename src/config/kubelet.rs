//! The `kubelet:` part of the config.

use super::mistake::Mistake;
use super::{AddressRule, field, node_ip, values};
use crate::text::unknown_word;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;
use strum::{Display, EnumString, VariantNames};

/// How the kubelet is given its provider ID and its node IP.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KubeletConfig {
    pub flavor: Flavor,
    /// Where the flavor `config-dir` puts its drop-in.
    #[serde(deserialize_with = "config_dir")]
    #[cfg_attr(test, schemars(with = "crate::config::schema::AbsolutePath"))]
    pub config_dir: PathBuf,
    /// Whether the provider ID includes the region.
    pub regional_provider_id: bool,
    /// Whether the kubelet also gets `--cloud-provider=external`.
    pub external_cloud_provider: bool,
    /// Picks the address under which the kubelet registers: a subnet, or tag:NAME for a network card. Two for dual stack.
    #[serde(deserialize_with = "node_ip::read", skip_serializing_if = "Vec::is_empty")]
    pub node_ip: Vec<AddressRule>,
}

/// What runs the kubelet, and so which file gives it the provider ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
            node_ip: Vec::new(),
        }
    }
}

impl KubeletConfig {
    /// Whether the node IP depends on Nova's device tags.
    pub fn picks_by_tag(&self) -> bool {
        self.node_ip.iter().any(|rule| matches!(rule, AddressRule::Tag(..)))
    }

    /// Checks that a regional provider ID has a region that it can hold.
    pub(super) fn mistake(&self, region: Option<&str>) -> Option<Mistake> {
        if !self.regional_provider_id {
            return None;
        }

        let key = ["kubelet", "regional-provider-id"];
        match region {
            None => Some(Mistake::lack(&key, "regional-provider-id needs a top-level `region`")),
            Some(region) if region.contains(['/', '"', '\\']) => {
                Some(Mistake::new(&key, "a region with a slash, backslash or quote cannot be part of a provider ID"))
            }
            Some(_) => None,
        }
    }
}

/// Reads `config-dir`.
fn config_dir<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
    field::one(input, values::absolute_path)
}
