//! File owners. Names are looked up in the host's own files, since a static binary cannot rely on NSS.

use super::Host;
use anyhow::{Context, Result};
use nix::unistd::{getegid, geteuid};
use serde::Serialize;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::str::FromStr;

const PASSWD: &str = "/etc/passwd";
const GROUP: &str = "/etc/group";
/// The column, from 0, that holds a user's or a group's own number in either file.
const ID_COLUMN: usize = 2;
/// The column of /etc/passwd that holds the number of a user's primary group.
const PRIMARY_GROUP_COLUMN: usize = 3;

/// An owner as the config gives it: `user` or `user:group`, each a name or a number.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Owner(String);

/// An owner as the kernel knows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnerIds {
    pub user: u32,
    pub group: u32,
}

impl Owner {
    /// The owner `0:0`.
    pub fn root() -> Self {
        Self("0:0".into())
    }

    /// Looks up the numbers that it stands for on this host.
    pub fn resolve(&self, host: &Host) -> Result<OwnerIds> {
        let ids = match self.0.split_once(':') {
            Some((user, group)) => OwnerIds { user: id_of(host, PASSWD, user)?, group: id_of(host, GROUP, group)? },
            None => OwnerIds { user: id_of(host, PASSWD, &self.0)?, group: default_group(host, &self.0)? },
        };

        // In a scratch root, the caller plays root.
        if ids == OwnerIds::ROOT && !host.is_live() {
            return Ok(OwnerIds { user: geteuid().as_raw(), group: getegid().as_raw() });
        }
        Ok(ids)
    }
}

/// The number of a user or a group, which is given either as that number or by its name in `file`.
fn id_of(host: &Host, file: &str, name_or_number: &str) -> Result<u32> {
    match name_or_number.parse() {
        Ok(number) => Ok(number),
        Err(_) => look_up(host, file, name_or_number, ID_COLUMN),
    }
}

/// The group for a user that is given without one: the same number, or for a name, its primary group.
fn default_group(host: &Host, user: &str) -> Result<u32> {
    match user.parse() {
        Ok(number) => Ok(number),
        Err(_) => look_up(host, PASSWD, user, PRIMARY_GROUP_COLUMN),
    }
}

/// The number in one column of the line for `name` in `file`.
fn look_up(host: &Host, file: &str, name: &str, column: usize) -> Result<u32> {
    let text = host.read_text(file)?.unwrap_or_default();
    number_in(&text, name, column)
        .with_context(|| format!("{file} has no {name}; create it first, or give the owner as numbers"))
}

fn number_in(text: &str, name: &str, column: usize) -> Option<u32> {
    let line = text.lines().find(|line| line.split(':').next() == Some(name))?;
    line.split(':').nth(column)?.parse().ok()
}

impl FromStr for Owner {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.splitn(2, ':').all(is_name_or_number) {
            return Err("expected user:group, such as 0:0".into());
        }
        Ok(Self(text.into()))
    }
}

fn is_name_or_number(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

impl OwnerIds {
    const ROOT: Self = Self { user: 0, group: 0 };

    /// The owner of an existing file.
    pub fn of(metadata: &std::fs::Metadata) -> Self {
        Self { user: metadata.uid(), group: metadata.gid() }
    }
}

impl fmt::Display for OwnerIds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.user, self.group)
    }
}
