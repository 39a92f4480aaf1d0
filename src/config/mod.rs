//! The config: its types, and how they are read from files and from a stored copy.
//!
//! A key is a field of one of these structs, with its default in that struct's `Default` (for a volume, in
//! `Volume::new`). serde reads it from YAML and from stored JSON alike, and writes it to both. Checks are in three places:
//! - of one value: the field's type, or its `deserialize_with`, made from the helpers in `field`;
//! - of keys that depend on each other: the struct's `mistakes`;
//! - of how a person wrote it, which a stored copy cannot show: `document`.
//!
//! Serialising a `Config` gives a document that reads back as the same config.

pub mod applied;
mod cloud_config;
mod document;
mod field;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod identity;
mod kubelet;
mod meta_key;
mod mistake;
mod mode;
mod node_ip;
mod presence;
pub mod review;
#[cfg(test)]
mod schema;
mod stored;
mod tag;
mod url;
pub mod user_data;
mod values;
mod volumes;
mod written_ids;

pub use cloud_config::{CloudConfig, CredentialFile, CredentialFiles, Section, Setting};
pub use files::{DROP_IN_DIR, read_named_file, read_system_files};
pub use identity::{IdentityConfig, Source};
pub use kubelet::{Flavor, KubeletConfig};
pub use meta_key::MetaKey;
pub use mode::Mode;
pub use node_ip::{AddressRule, Family};
pub use presence::Presence;
pub use tag::Tag;
pub use url::MetadataUrl;
pub use volumes::{
    Bind, ExistingData, Filesystem, FormatPolicy, Growth, KeySource, LocalKind, Roster, Selector, Volume, Volumes,
    filesystem_options, is_declared_in, is_plain_name, is_volume_name, mount_options, mount_point, service,
};
pub use written_ids::written_ids;

use crate::exit::Exit;
use crate::formats::yaml::Node;
use crate::sys::Host;
use anyhow::Result;
use mistake::Mistake;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::Path;

/// The JSON Schema of a config file. The tests make it from the types below.
pub const SCHEMA: &str = include_str!("../../docs/config.schema.json");

/// The whole config, with its defaults filled in. The default is what a node without any file gets.
///
/// Get one from `load`, `from_document` or `from_stored`. `Deserialize` alone checks only single values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// The OpenStack region, which Nova's metadata never holds.
    #[serde(deserialize_with = "region")]
    pub region: Option<String>,
    /// Whether the root partition and filesystem grow with their disk.
    // Like each key that the first release lacked, it is serialised only when it is on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub grow_root: bool,
    pub identity: IdentityConfig,
    pub kubelet: KubeletConfig,
    pub cloud_config: CloudConfig,
    /// The volumes to link, format and mount, each under a name of your choice.
    pub volumes: Volumes,
}

impl Config {
    /// Reads the config from `file` alone if one is named, else from /etc/novanode.
    pub fn load(host: &Host, file: Option<&Path>) -> Result<Self> {
        Ok(Self::load_with_presence(host, file)?.0)
    }

    /// The same, with what it was read from.
    pub fn load_with_presence(host: &Host, file: Option<&Path>) -> Result<(Self, Presence)> {
        let bad_input = |error| Exit::BadInput.because(error);
        let (document, presence) = files::merged(host, file).map_err(bad_input)?;

        Ok((Self::from_document(document.as_ref()).map_err(bad_input)?, presence))
    }

    /// Reads the config from parsed YAML. Without a document, it is the default.
    pub fn from_document(document: Option<&Node>) -> Result<Self> {
        match document {
            Some(document) => document::read(document),
            None => Ok(Self::default()),
        }
    }

    /// The names of the volumes that have a mount point.
    pub fn volumes_to_mount(&self) -> Vec<&str> {
        self.volumes.iter().filter(|(_, volume)| volume.is_to_be_mounted()).map(|(name, _)| name.as_str()).collect()
    }

    /// The region to put in the provider ID.
    pub fn provider_id_region(&self) -> Option<&str> {
        if self.kubelet.regional_provider_id { self.region.as_deref() } else { None }
    }

    /// Checks the keys that depend on each other. Whether the volumes can stand together is for `Roster` to say.
    fn mistakes(&self) -> Vec<Mistake> {
        let mut mistakes = Vec::from_iter(self.kubelet.mistake(self.region.as_deref()));

        for (name, volume) in &self.volumes {
            mistakes.extend(volume.mistakes(name));
        }
        mistakes
    }
}

/// Reads `region`. An empty one counts as none.
fn region<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let region = field::optional(input, values::one_line)?;

    Ok(region.filter(|region| !region.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::block::Bus;
    use std::fmt::Display;
    use std::str::FromStr;

    /// serde and strum each work the words out from the names of the variants, and have to agree.
    fn has_words<T: FromStr<Err = String> + Display + Serialize>(words: &str) {
        for word in words.split(", ") {
            let value: T = word.to_uppercase().parse().unwrap();
            assert_eq!(value.to_string(), word);
            assert_eq!(serde_json::to_value(value).unwrap(), word);
        }
        assert_eq!("?".parse::<T>().err(), Some(format!("expected one of {words}")));
    }

    #[test]
    fn each_keyword_is_read_shown_and_stored_as_one_word() {
        has_words::<Source>("config-drive, metadata-service, saved, dmi");
        has_words::<Flavor>("auto, kubeadm, k3s, rke2, config-dir, none");
        has_words::<Filesystem>("ext4, xfs");
        has_words::<FormatPolicy>("never, if-blank, if-empty, if-no-signature");
        has_words::<ExistingData>("refuse, copy, hide");
        has_words::<Bus>("virtio, scsi, ata, nvme, usb, other");
    }
}
