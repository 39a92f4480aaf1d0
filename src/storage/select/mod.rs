//! From a volume's selector to its disks, and back.

mod base;
pub mod csi;
pub mod links;
pub mod local;
pub mod tags;

pub use base::{Base, BaseKind};

use super::block::{Claim, Disk, Holders, KnownIds, Origin, Scan, Serial, SharedScan, VolumeId, Witness};
use crate::config::{Config, Selector, Volume, Volumes};
use crate::reason::{Obstacle, Reason, blocked};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::text::{counted, joined, quoted};
use anyhow::Result;
use std::sync::Arc;
use tags::Tags;

/// How many disks the message for a missing volume lists.
const MOST_DISKS_SHOWN: usize = 20;

/// All that is known of volumes' names, besides what their disks say.
pub struct VolumeResolver {
    pub ids: KnownIds,
    pub tags: Tags,
    /// The IDs of which the config gives only the start.
    short_ids: Vec<VolumeId>,
    scan: SharedScan,
}

/// A Cinder volume and the disk that it is here.
#[derive(Clone, Debug)]
pub struct Attached {
    pub disk: Disk,
    /// Whole where that is known.
    pub id: VolumeId,
}

impl VolumeResolver {
    /// The stored names, with what the config and the kubelet's records say now.
    pub fn gather(host: &Host, config: Option<&Config>) -> Self {
        Self::with_tags(host, config, Tags::load(host))
    }

    /// The same, with other tags than the stored ones.
    pub fn with_tags(host: &Host, config: Option<&Config>, tags: Tags) -> Self {
        let mut ids = KnownIds::load(host);
        ids.learn(&current_claims(host, config, &tags));

        Self::new(ids, tags, config)
    }

    fn new(ids: KnownIds, tags: Tags, config: Option<&Config>) -> Self {
        Self { ids, tags, short_ids: short_ids(config), scan: SharedScan::default() }
    }

    /// The node's disks. Each gives its serial only once, for as long as none comes or goes.
    pub fn scan(&self, host: &Host) -> Result<Arc<Scan>> {
        self.scan.get(host)
    }

    /// Every attached volume.
    pub fn attached(&self, host: &Host) -> Result<Vec<Attached>> {
        Ok(self.scan(host)?.disks.iter().filter_map(|disk| self.identify(disk.clone())).collect())
    }

    /// The volume that a disk is, if it is one.
    pub fn identify(&self, disk: Disk) -> Option<Attached> {
        let id = self.ids.identify(&disk.serial).or_else(|| array_volume(&disk.serial, &self.short_ids))?;

        Some(Attached { id, disk })
    }

    /// The ID that a selector stands for.
    pub fn resolve(&self, selector: &Selector) -> Result<VolumeId> {
        self.tags.resolve(selector)
    }

    /// Whether a selector stands for this volume.
    pub fn leads_to(&self, selector: &Selector, id: &VolumeId) -> bool {
        self.resolve(selector).is_ok_and(|own| own.matches(id))
    }

    /// A volume's disks, of whichever kind. `declared` has the volumes that may claim local ones.
    pub fn base_of(&self, host: &Host, declared: &Volumes, name: &str, volume: &Volume) -> Result<Base> {
        if self.tags.is_local(&volume.selector) {
            return local::locate(host, self, declared, name, volume);
        }

        Ok(self.locate(host, &volume.selector)?.into())
    }

    /// The one disk of a Cinder volume, by the kernel's serials alone and never by a link.
    pub fn locate(&self, host: &Host, selector: &Selector) -> Result<Attached> {
        let wanted = self.resolve(selector)?;
        let scan = self.scan(host)?;

        match self.showing(&scan, &wanted).as_slice() {
            [found] => self.with_whole_id(found, wanted),
            [] => Err(self.not_found(&wanted, &scan).into()),
            several => Err(several_disks(host, &wanted, several).into()),
        }
    }

    /// One of the disks that show a volume's ID, if they are all paths of one multipath device.
    pub fn paths_of_multipath(&self, host: &Host, selector: &Selector) -> Result<Option<Base>> {
        let paths = self.showing(&*self.scan(host)?, &self.resolve(selector)?);
        let is_multipath = Holders::shared_multipath(&holders_of_each(host, &paths)).is_some();

        Ok(paths.into_iter().next().filter(|_| is_multipath).map(Base::from))
    }

    fn showing(&self, scan: &Scan, wanted: &VolumeId) -> Vec<Attached> {
        let mut matches = Vec::new();

        for disk in &scan.disks {
            if let Some(shown) = self.shown_by(disk, wanted) {
                matches.push(Attached { disk: disk.clone(), id: shown });
            }
        }
        matches
    }

    /// Says that no disk shows the volume's ID, and what each disk does show.
    fn not_found(&self, wanted: &VolumeId, scan: &Scan) -> Obstacle {
        let mut lines: Vec<String> = scan.disks.iter().take(MOST_DISKS_SHOWN).map(describe_serial).collect();
        if scan.disks.len() > MOST_DISKS_SHOWN {
            let others = counted(scan.disks.len() - MOST_DISKS_SHOWN, "other disk");
            lines.push(format!("and {others}; `novanode volume list` shows every volume"));
        }
        lines.extend(scan.silent.iter().map(|block| format!("{} does not answer", block.node().display())));
        if lines.is_empty() {
            lines.push("the kernel shows no disks".into());
        }

        let mut nameless = Origin::possible_volumes(&scan.disks);
        nameless.retain(|disk| self.ids.identify(&disk.serial).is_none());
        if !nameless.is_empty() {
            lines.push(format!(
                "Hyper-V, Xen and most storage arrays do not show a volume's ID, and novanode does not guess; \
                 if it is {}, mount it from /etc/fstab by its filesystem's UUID",
                joined(nameless.iter().map(|disk| disk.block.node().display().to_string()), " or ")
            ));
        }

        let verdict = if nameless.is_empty() {
            "is not attached"
        } else if self.tags.volumes().any(|listed| wanted.matches(&(*listed).into())) {
            "cannot be identified: the metadata lists it, and no disk shows its ID"
        } else {
            "is not attached, or cannot be identified"
        };

        // A disk that answers again sends no event.
        let reason = if scan.silent.is_empty() { Reason::DiskMissing } else { Reason::DiskNotReady };
        let advice = "attach it to this server, or compare its ID with these disks:";
        reason.because(format!("volume {wanted} {verdict}\n{advice}\n{}", lines.join("\n")))
    }

    /// As much of the wanted ID as the disk itself shows, if it is that volume. A WWN counts only where it equals a whole ID.
    fn shown_by(&self, disk: &Disk, wanted: &VolumeId) -> Option<VolumeId> {
        if let Some(id) = array_volume(&disk.serial, std::slice::from_ref(wanted)) {
            return Some(id);
        }

        if let Some(id) = &disk.serial.id {
            return id.matches(wanted).then(|| id.clone());
        }

        match wanted.full() {
            Some(full) => (disk.serial.wwn == Some(full)).then(|| full.into()),
            None => self.ids.identify(&disk.serial).filter(|id| id.matches(wanted)),
        }
    }

    /// Completes the ID of a disk that shows only its start. A better witness that gives another ending is a refusal.
    fn with_whole_id(&self, found: &Attached, wanted: VolumeId) -> Result<Attached> {
        let disk = found.disk.clone();
        let known = self.ids.identify(&disk.serial).unwrap_or_else(|| found.id.clone());
        if wanted.full().is_none() || known == wanted {
            return Ok(Attached { disk, id: known });
        }

        if let Some(claim) = self.ids.starting_as(&wanted)
            && claim.from > Witness::CommandLine
            && VolumeId::from(claim.id) != wanted
        {
            let witness = if claim.from == Witness::Cloud { "the cloud" } else { "the config" };
            blocked!(
                IdMismatch,
                "{} shows only {}, and {witness} gives the rest as {}, not {wanted}\ncheck the ID for a typing error",
                disk.block.node().display(),
                found.id,
                claim.id
            );
        }
        Ok(Attached { disk, id: wanted })
    }
}

/// The whole IDs that the config, the kubelet's records and the tags give now.
fn current_claims(host: &Host, config: Option<&Config>, tags: &Tags) -> Vec<Claim> {
    let mut claims = Vec::new();
    if let Some(config) = config {
        claims.extend(config.volumes.values().filter_map(Volume::claim));
    }

    claims.extend(cloud_claims(&csi::records(host), tags));
    claims
}

/// The whole IDs that CSI's records and Nova's tags give.
fn cloud_claims(staged: &[csi::Record], tags: &Tags) -> Vec<Claim> {
    let ids = staged.iter().map(|record| record.id).chain(tags.volumes().copied());

    ids.map(|id| Claim { id, from: Witness::Cloud }).collect()
}

/// The IDs of which the config gives only the start, and which are therefore no claims.
fn short_ids(config: Option<&Config>) -> Vec<VolumeId> {
    let mut ids = Vec::new();
    for volume in config.iter().flat_map(|config| config.volumes.values()) {
        if let Selector::Id(id) = &volume.selector
            && id.full().is_none()
        {
            ids.push(id.clone());
        }
    }
    ids
}

/// The serial of an array's disk, if it starts as one of these IDs does.
fn array_volume(serial: &Serial, ids: &[VolumeId]) -> Option<VolumeId> {
    serial.array_uuid.map(VolumeId::from).filter(|shown| ids.iter().any(|id| shown.matches(id)))
}

/// Refuses a volume that more than one disk claims to be.
fn several_disks(host: &Host, wanted: &VolumeId, several: &[Attached]) -> Obstacle {
    let devices = joined(several.iter().map(|found| found.disk.block.node().display().to_string()), " and ");

    let holders = holders_of_each(host, several);
    if let Some(multipath) = Holders::shared_multipath(&holders) {
        return Reason::SeveralDisks.because(format!(
            "{devices} are paths to volume {wanted}, and {} holds them\n\
             novanode does not mount a multipath device; mount it from /etc/fstab, and novanode checks that",
            multipath.title()
        ));
    }

    Reason::SeveralDisks.because(format!(
        "{devices} all claim to be volume {wanted}; refusing to choose\ndetach the one that should not be here"
    ))
}

fn holders_of_each(host: &Host, disks: &[Attached]) -> Vec<Holders> {
    disks.iter().map(|found| Holders::of(host, &Mounts::default(), &found.disk.block).unwrap_or_default()).collect()
}

fn describe_serial(Disk { block, serial }: &Disk) -> String {
    let what = match (&serial.id, &serial.wwn) {
        (Some(id), _) => format!("serial {id}"),
        (None, _) if !serial.text.is_empty() => format!("serial {}", quoted(&serial.text)),
        (None, Some(wwn)) => format!("WWN {wwn}"),
        (None, None) => "no serial".into(),
    };

    format!("{} has {what}", block.node().display())
}
