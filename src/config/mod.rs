//! The config files, merged and turned into checked values.
//!
//! Serialising a `Config` gives a document that reads back as the same config.

mod cloud_config;
mod files;
mod url;
mod values;
mod volumes;

pub use cloud_config::{CloudConfig, CredentialFile, CredentialFiles, Section, Setting};
pub use files::{DROP_IN_DIR, file_left_blank, mentions};
pub use url::MetadataUrl;
pub use values::{Mode, Tag};
pub use volumes::{ExistingData, Filesystem, FormatPolicy, Selector, Volume, Volumes, declare, mount_point};

use crate::duration::Wait;
use crate::exit::Exit;
use crate::formats::yaml::{Choice, Fields, Node, choices};
use crate::sys::Host;
use anyhow::Result;
use serde::Serialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Config {
    pub region: Option<String>,
    pub identity: IdentityConfig,
    pub kubelet: KubeletConfig,
    pub cloud_config: CloudConfig,
    pub volumes: Volumes,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct IdentityConfig {
    pub sources: Vec<Source>,
    pub metadata_urls: Vec<MetadataUrl>,
    pub timeout: Wait,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct KubeletConfig {
    pub flavor: Flavor,
    pub config_dir: PathBuf,
    pub regional_provider_id: bool,
    pub external_cloud_provider: bool,
}

choices! {
    Source { ConfigDrive = "config-drive", MetadataService = "metadata-service", Saved = "saved", Dmi = "dmi" }
}

choices! {
    Flavor { Auto = "auto", Kubeadm = "kubeadm", K3s = "k3s", Rke2 = "rke2", ConfigDir = "config-dir", None = "none" }
}

impl Config {
    /// From `file` alone if one is named, else from /etc/novanode.
    pub fn load(host: &Host, file: Option<&Path>) -> Result<Self> {
        files::merged(host, file)
            .and_then(|document| Self::from_document(document.as_ref()))
            .map_err(|error| Exit::BadInput.because(error))
    }

    pub fn from_document(document: Option<&Node>) -> Result<Self> {
        let top = Fields::new(document, &["region", "identity", "kubelet", "cloud-config", "volumes"])?;
        let region = top.read("region", |node| node.convert(values::one_line))?.filter(|region| !region.is_empty());
        Ok(Self {
            identity: IdentityConfig::read(top.get("identity"))?,
            kubelet: KubeletConfig::read(top.get("kubelet"), region.as_deref())?,
            cloud_config: CloudConfig::read(top.get("cloud-config"))?,
            volumes: volumes::read(top.get("volumes"))?,
            region,
        })
    }

    /// The region to put in the provider ID.
    pub fn provider_id_region(&self) -> Option<&str> {
        self.region.as_deref().filter(|_| self.kubelet.regional_provider_id)
    }
}

impl IdentityConfig {
    fn read(node: Option<&Node>) -> Result<Self> {
        let fields = Fields::new(node, &["sources", "metadata-urls", "timeout"])?;
        if let Some(sources) = fields.get("sources").filter(|sources| sources.items().is_empty()) {
            return Err(sources.place.error("name at least one identity source"));
        }
        Ok(Self {
            sources: fields.list("sources", Node::parse)?.unwrap_or_else(|| Source::ALL.to_vec()),
            metadata_urls: fields.list("metadata-urls", Node::parse)?.unwrap_or_default(),
            timeout: fields.read("timeout", Node::parse)?.unwrap_or(Wait::seconds(300)),
        })
    }
}

impl KubeletConfig {
    fn read(node: Option<&Node>, region: Option<&str>) -> Result<Self> {
        let fields = Fields::new(node, &["flavor", "config-dir", "regional-provider-id", "external-cloud-provider"])?;
        let regional = |node: &Node| match (node.boolean()?, region) {
            (true, None) => Err(node.place.error("regional-provider-id needs a top-level `region`")),
            (true, Some(region)) if region.contains(['/', '"', '\\']) => {
                Err(node.place.error("a region with a slash, backslash or quote cannot be part of a provider ID"))
            }
            (regional, _) => Ok(regional),
        };
        Ok(Self {
            flavor: fields.read("flavor", Node::parse)?.unwrap_or(Flavor::Auto),
            config_dir: fields
                .read("config-dir", |node| node.convert(values::absolute_path))?
                .unwrap_or_else(|| "/etc/kubernetes/kubelet.conf.d".into()),
            regional_provider_id: fields.read("regional-provider-id", regional)?.unwrap_or(false),
            external_cloud_provider: fields.read("external-cloud-provider", Node::boolean)?.unwrap_or(true),
        })
    }
}
