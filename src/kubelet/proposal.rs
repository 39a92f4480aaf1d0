//! What the hand-off asks of an installer's module, and what it gets back.

use super::credentials::Credentials;
use super::user_settings::UserSettings;
use crate::config::Config;
use crate::identity::Identity;
use std::path::PathBuf;

/// What this instance's kubelet should be told.
pub struct Wanted<'a> {
    pub config: &'a Config,
    pub identity: &'a Identity,
    pub provider_id: String,
    /// As `--node-ip` takes it.
    pub node_ip: Option<String>,
}

impl<'a> Wanted<'a> {
    /// What the config asks for on this instance, with no node IP.
    pub fn new(config: &'a Config, identity: &'a Identity) -> Self {
        Self { config, identity, provider_id: identity.provider_id(config.provider_id_region()), node_ip: None }
    }

    pub fn with_node_ip(self, node_ip: Option<impl ToString>) -> Self {
        Self { node_ip: node_ip.map(|node_ip| node_ip.to_string()), ..self }
    }

    /// The node IP to pass on. None if the user has set one.
    pub fn node_ip_for(&self, user: &UserSettings) -> Option<&str> {
        if user.has_node_ip { None } else { self.node_ip.as_deref() }
    }

    /// Whether the kubelet should run with `--cloud-provider=external`.
    pub fn external_cloud_provider(&self) -> bool {
        self.config.kubelet.external_cloud_provider
    }

    /// The flags that the user has not set and we must add, each as `name=value` without dashes.
    pub fn missing_flags(&self, user: &UserSettings) -> Vec<String> {
        let mut flags = Vec::new();

        if user.provider_id.is_none() {
            flags.push(format!("provider-id={}", self.provider_id));
        }
        if self.external_cloud_provider() && user.cloud_provider.is_none() {
            flags.push("cloud-provider=external".into());
        }
        if let Some(node_ip) = self.node_ip_for(user) {
            flags.push(format!("node-ip={node_ip}"));
        }

        flags
    }
}

/// What an installer's module has found out about one unit, and the file that it would write for it.
pub struct Proposal {
    pub user_settings: UserSettings,
    pub credentials: Credentials,
    /// The one file that carries our settings to this kubelet.
    pub file: PathBuf,
    /// What the file should hold, or None if it should not exist.
    pub content: Option<String>,
    /// What kubelet.service's environment file should hold, where that is not `file`. It carries what only a flag can set.
    pub flags_beside: Option<String>,
    /// Why what we write would not reach the kubelet.
    pub obstacle: Option<String>,
    pub warnings: Vec<String>,
    /// A warning that is due only once the unit starts, since until then it may be one that the node never uses.
    pub warning_at_start: Option<String>,
}
