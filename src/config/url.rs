//! The base URL of a metadata service.

use reqwest::Url;
use serde::{Serialize, Serializer};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub struct MetadataUrl {
    pub base: Url,
    /// The zone of a link-local address, which `Url` cannot hold.
    pub interface: Option<String>,
}

impl FromStr for MetadataUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let zoned = text.split_once(']').and_then(|(host, rest)| Some((host.split_once('%')?, rest)));
        let (plain, interface) = match zoned {
            Some(((address, zone), rest)) => {
                (format!("{address}]{rest}"), Some(zone.strip_prefix("25").unwrap_or(zone).into()))
            }
            None => (text.to_owned(), None),
        };
        let is_base = |url: &Url| {
            url.scheme() == "http" && !url.authority().contains('@') && url.query().or(url.fragment()).is_none()
        };
        match Url::parse(&plain).ok().filter(is_base) {
            Some(base) if base.path().ends_with("meta_data.json") => {
                Err("give the base URL, without /openstack/...".into())
            }
            Some(base) => Ok(Self { base, interface }),
            None => Err("expected a base URL such as http://127.0.0.1:8775".into()),
        }
    }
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
