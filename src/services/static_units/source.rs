//! What a plain mount unit can mount once novanode is gone, for each kind of volume.

use super::links;
use crate::config::{KeySource, Volume};
use crate::storage::block::device::Device;
use crate::storage::block::{VolumeId, probe};
use crate::storage::history::MountHistory;
use crate::storage::layer::{Layer, Stack};
use crate::storage::select::VolumeResolver;
use crate::sys::Host;
use anyhow::{Context, Result, bail};
use std::path::PathBuf;

/// Where a volume's filesystem is, by names that outlast novanode.
pub enum Source {
    /// On the device with this link. udev assembles a stripe by itself.
    Device(String),
    /// In the LUKS container with this link, which the key in this file opens.
    Container { link: String, key_file: PathBuf },
}

/// One declared volume, as far as it is known.
pub struct Known<'a> {
    pub resolver: &'a VolumeResolver,
    pub history: Option<&'a MountHistory>,
    pub name: &'a str,
    pub volume: &'a Volume,
    pub id: &'a VolumeId,
}

impl Source {
    /// The error says why no plain unit can mount it.
    pub fn of(host: &Host, known: &Known) -> Result<Self> {
        let Known { resolver, volume, id, .. } = *known;
        let link = match &volume.encryption {
            Some(KeySource::Random) => bail!("its key is random, so it has to be made anew at each boot"),
            Some(KeySource::Command { .. }) => {
                bail!("only novanode runs its `key-command`; /etc/crypttab can open it instead")
            }
            _ if !resolver.tags.is_local(&volume.selector) => links::source(host, resolver, id, volume.partition),
            // The UUID is one that novanode made up for this disk, and local disks have no clones.
            Some(KeySource::File(_)) => by_uuid(&container_uuid(host, known)?),
            None => {
                let uuid = known.history.and_then(|history| history.filesystem_uuid(id, None));
                by_uuid(uuid.context("novanode has not set its local disks up")?)
            }
        };

        Ok(match &volume.encryption {
            Some(KeySource::File(key_file)) => Self::Container { link, key_file: key_file.clone() },
            _ => Self::Device(link),
        })
    }
}

fn by_uuid(uuid: &str) -> String {
    format!("/dev/disk/by-uuid/{uuid}")
}

fn container_uuid(host: &Host, Known { resolver, name, volume, .. }: &Known) -> Result<String> {
    let stack = Stack::find(host, resolver.base_of(host, &Default::default(), name, volume)?, volume)?;
    if stack.top_layer() != Some(Layer::Luks) {
        bail!("its LUKS container is not open");
    }

    probe::labels(&Device::open(host, &stack.below_top())?.file)?.uuid.context("its LUKS header has no UUID")
}
