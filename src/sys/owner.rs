//! File owners. Names are looked up in the host's own files, since a static binary cannot rely on NSS.

use super::Host;
use anyhow::{Context, Result};
use serde::Serialize;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::str::FromStr;

/// `user` or `user:group`, each a name or a number.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Owner(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ids {
    pub user: u32,
    pub group: u32,
}

impl Owner {
    pub fn root() -> Self {
        Self("0:0".into())
    }

    pub fn resolve(&self, host: &Host) -> Result<Ids> {
        let (user, group) = self.0.split_once(':').map_or((self.0.as_str(), None), |(user, group)| (user, Some(group)));
        let id = |file: &str, name: &str| name.parse().or_else(|_| look_up(host, file, name, 2));
        let ids = Ids {
            user: id("/etc/passwd", user)?,
            group: match (group, user.parse()) {
                (Some(group), _) => id("/etc/group", group)?,
                (None, Ok(number)) => number,
                (None, Err(_)) => look_up(host, "/etc/passwd", user, 3)?,
            },
        };
        // In a scratch root, the caller plays root.
        let caller = Ids { user: nix::unistd::geteuid().as_raw(), group: nix::unistd::getegid().as_raw() };
        Ok(if !host.is_live() && ids == (Ids { user: 0, group: 0 }) { caller } else { ids })
    }
}

fn look_up(host: &Host, file: &str, name: &str, column: usize) -> Result<u32> {
    let text = host.read_text(file)?.unwrap_or_default();
    let line = text.lines().find(|line| line.split(':').next() == Some(name));
    line.and_then(|line| line.split(':').nth(column)?.parse().ok())
        .with_context(|| format!("{file} has no {name}; create it first, or give the owner as numbers"))
}

impl FromStr for Owner {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        if text.splitn(2, ':').all(plain) {
            Ok(Self(text.into()))
        } else {
            Err("expected user:group, such as 0:0".into())
        }
    }
}

impl Ids {
    pub fn of(metadata: &std::fs::Metadata) -> Self {
        Self { user: metadata.uid(), group: metadata.gid() }
    }
}

impl fmt::Display for Ids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.user, self.group)
    }
}
