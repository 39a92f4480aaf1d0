//! The base URL of a metadata service.

use reqwest::Url;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::str::FromStr;

const NOT_A_BASE_URL: &str = "expected a base URL such as http://127.0.0.1:8775";

/// Where a metadata service answers: plain HTTP, with no user, query or fragment.
#[derive(Clone, Debug, PartialEq)]
pub struct MetadataUrl {
    pub base: Url,
    /// The zone of a link-local address, which `Url` cannot hold.
    pub interface: Option<String>,
}

impl FromStr for MetadataUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (without_zone, interface) = split_off_zone(text);
        let base = Url::parse(&without_zone).map_err(|_| NOT_A_BASE_URL)?;

        let has_user = base.authority().contains('@');
        if base.scheme() != "http" || has_user || base.query().is_some() || base.fragment().is_some() {
            return Err(NOT_A_BASE_URL.into());
        }
        if base.path().ends_with("meta_data.json") {
            return Err("give the base URL, without /openstack/...".into());
        }

        Ok(Self { base, interface })
    }
}

/// Splits `http://[fe80::1%25eth0]` into `http://[fe80::1]` and `eth0`. A bare `%` will do for `%25`.
fn split_off_zone(url: &str) -> (String, Option<String>) {
    if let Some((through_host, rest)) = url.split_once(']')
        && let Some((through_address, zone)) = through_host.split_once('%')
    {
        let interface = zone.strip_prefix("25").unwrap_or(zone);
        return (format!("{through_address}]{rest}"), Some(interface.into()));
    }

    (url.to_owned(), None)
}

impl fmt::Display for MetadataUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = self.base.as_str().trim_end_matches('/');

        match &self.interface {
            Some(interface) => f.write_str(&base.replacen(']', &format!("%25{interface}]"), 1)),
            None => f.write_str(base),
        }
    }
}

impl Serialize for MetadataUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for MetadataUrl {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        super::field::parsed(input)
    }
}
