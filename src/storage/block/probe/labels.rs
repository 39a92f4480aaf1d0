//! The names in a signature: what its maker called the filesystem, container or array.

use super::signature::prober_for;
use crate::sys::{Host, open_without_waiting};
use anyhow::{Context, Result};
use blkid::prober::ProbeState;
use std::fs::File;
use std::path::Path;

/// What libblkid reads from a device's one signature. A device with none or with several has none of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    /// libblkid's name for the signature or the partition table, such as `vfat` or `crypto_LUKS`.
    pub kind: Option<String>,
    pub uuid: Option<String>,
    pub label: Option<String>,
    /// A second label, which only LUKS2 has.
    pub subsystem: Option<String>,
}

pub fn labels(device: &File) -> Result<Labels> {
    let prober = prober_for(device)?;
    if !matches!(prober.do_safe_probe().context("libblkid failed")?, ProbeState::Success) {
        return Ok(Labels::default());
    }

    let value = |name: &str| prober.lookup_value(name).ok();
    Ok(Labels {
        kind: value("TYPE").or_else(|| value("PTTYPE")),
        uuid: value("UUID"),
        label: value("LABEL"),
        subsystem: value("SUBSYSTEM"),
    })
}

/// The same for a node. One that cannot be read has none, so this is not for deciding that a device may be written to.
pub fn labels_of(host: &Host, node: &Path) -> Labels {
    let opened = open_without_waiting(&host.path(node));

    opened.ok().and_then(|file| labels(file.file()).ok()).unwrap_or_default()
}

impl Labels {
    /// Whether the label is one that Nova gives an ephemeral disk: `ephemeral0`, `ephemeral1` and so on.
    pub fn is_novas(&self) -> bool {
        let label = self.label.as_deref().unwrap_or_default().to_ascii_lowercase();

        label.strip_prefix("ephemeral").is_some_and(|number| number.parse::<u8>().is_ok())
    }

    pub fn is_raid_member(&self) -> bool {
        self.kind.as_deref() == Some("linux_raid_member")
    }

    /// Whether it is something on which other block devices are built.
    pub fn is_container(&self) -> bool {
        self.is_raid_member() || matches!(self.kind.as_deref(), Some("LVM2_member" | "crypto_LUKS"))
    }
}
