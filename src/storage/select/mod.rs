//! From a volume's ID or tag to its disk, and back.

pub mod csi;
pub mod links;
pub mod tags;

use crate::config::{Config, Selector, Volume};
use crate::exit::stop;
use crate::storage::block::{Claim, Disk, KnownIds, VolumeId, Witness};
use crate::sys::Host;
use crate::text::{joined, quoted};
use anyhow::Result;
use tags::Tags;

/// All that is known of volumes' names, besides what their disks say.
pub struct Names {
    pub ids: KnownIds,
    pub tags: Tags,
}

#[derive(Clone, Debug)]
pub struct Attached {
    pub disk: Disk,
    pub id: VolumeId,
}

impl Names {
    /// The stored names, with what the config and the kubelet's records say now.
    pub fn gather(host: &Host, config: Option<&Config>) -> Self {
        Self::with_tags(host, config, Tags::load(host))
    }

    pub fn with_tags(host: &Host, config: Option<&Config>, tags: Tags) -> Self {
        Self::adding_to(KnownIds::load(host), host, config, tags)
    }

    fn adding_to(mut ids: KnownIds, host: &Host, config: Option<&Config>, tags: Tags) -> Self {
        let declared = config.into_iter().flat_map(|config| config.volumes.values()).filter_map(Volume::claim);
        let from_cloud = csi::records(host).into_iter().map(|record| record.id).chain(tags.volumes().cloned());
        ids.learn(&declared.chain(from_cloud.map(|id| Claim { id, from: Witness::Cloud })).collect::<Vec<_>>());
        Self { ids, tags }
    }

    pub fn attached(&self, host: &Host) -> Result<Vec<Attached>> {
        let attached = |disk: Disk| Some(Attached { id: self.ids.identify(&disk.serial)?, disk });
        Ok(Disk::all(host)?.into_iter().filter_map(attached).collect())
    }

    pub fn resolve(&self, selector: &Selector) -> Result<VolumeId> {
        match selector {
            Selector::Id(id) => Ok(id.clone()),
            Selector::Tag(tag) => self.tags.volume(tag).map(Into::into),
        }
    }

    /// By the kernel's serials alone, never by a link.
    pub fn locate(&self, host: &Host, selector: &Selector) -> Result<Attached> {
        let wanted = self.resolve(selector)?;
        let disks = Disk::all(host)?;
        let shown = |disk: &Disk| match (&disk.serial.id, wanted.full()) {
            (None, Some(full)) => disk.serial.wwn.clone().filter(|wwn| *wwn == full).map(Into::into),
            (None, None) => self.ids.identify(&disk.serial),
            (Some(id), _) => Some(id.clone()),
        };
        let found: Vec<(&Disk, VolumeId)> =
            disks.iter().filter_map(|disk| Some((disk, shown(disk).filter(|id| id.matches(&wanted))?))).collect();
        let (disk, shown) = match &found[..] {
            [(disk, shown)] => (*disk, shown),
            [] => stop!(NotYet, "volume {wanted} is not attached\n{}", describe_serials(&disks)),
            several => stop!(
                Refused,
                "{} all claim to be volume {wanted}; refusing to choose\ndetach the one that should not be here",
                joined(several.iter().map(|(disk, _)| disk.block.node().display().to_string()), " and ")
            ),
        };
        let mut id = self.ids.identify(&disk.serial).unwrap_or_else(|| shown.clone());
        if wanted.full().is_some() && id != wanted {
            if let Some(known) = self
                .ids
                .starting_as(&wanted)
                .filter(|known| known.from > Witness::CommandLine && VolumeId::from(known.id.clone()) != wanted)
            {
                let witness = if known.from == Witness::Cloud { "the cloud" } else { "the config" };
                stop!(
                    Refused,
                    "{} shows only {shown}, and {witness} gives the rest as {}, not {wanted}\ncheck the ID for a typing error",
                    disk.block.node().display(),
                    known.id
                );
            }
            id = wanted;
        }
        Ok(Attached { disk: disk.clone(), id })
    }
}

fn describe_serials(disks: &[Disk]) -> String {
    let describe = |Disk { block, serial }: &Disk| match (&serial.id, &serial.wwn) {
        (Some(id), _) => format!("{} has serial {id}", block.node().display()),
        (None, _) if !serial.text.is_empty() => {
            format!("{} has serial {}", block.node().display(), quoted(&serial.text))
        }
        (None, Some(wwn)) => format!("{} has WWN {wwn}", block.node().display()),
        (None, None) => format!("{} has no serial", block.node().display()),
    };
    if disks.is_empty() { "the kernel shows no disks".into() } else { joined(disks.iter().map(describe), "\n") }
}
