//! The `identity:` part of the config.

use super::{MetaKey, MetadataUrl, meta_key};
use crate::duration::Wait;
use crate::text::unknown_word;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

/// Where and for how long to look for the instance's identity.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct IdentityConfig {
    /// Where the identity may come from. There is at least one.
    #[serde(deserialize_with = "sources")]
    pub sources: Vec<Source>,
    /// The metadata services to ask. Empty means OpenStack's standard addresses.
    pub metadata_urls: Vec<MetadataUrl>,
    /// How long one run looks.
    #[serde(deserialize_with = "super::field::parsed")]
    pub timeout: Wait,
    /// The keys of the server's metadata to show, and to put in node.env. No other key is kept.
    #[serde(deserialize_with = "meta_key::read", skip_serializing_if = "Vec::is_empty")]
    pub meta: Vec<MetaKey>,
}

/// Where the instance's identity can come from.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames, VariantArray,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_word::<Source>)]
pub enum Source {
    /// The config drive that Nova attaches.
    ConfigDrive,
    /// The metadata service, over HTTP.
    MetadataService,
    /// What an earlier run stored on this machine.
    Saved,
    /// The firmware's UUID.
    Dmi,
}

impl Default for IdentityConfig {
    fn default() -> Self {
        Self {
            sources: <Source as VariantArray>::VARIANTS.to_vec(),
            metadata_urls: Vec::new(),
            timeout: Wait::seconds(300),
            meta: Vec::new(),
        }
    }
}

/// Reads `sources`, which cannot be empty.
fn sources<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Source>, D::Error> {
    let sources = Vec::deserialize(input)?;
    if sources.is_empty() {
        return Err(D::Error::custom("name at least one identity source"));
    }

    Ok(sources)
}
