//! What each local disk is, and what is written on it. Everything here only reads.

use super::stamp;
use crate::config::LocalKind;
use crate::identity::CONFIG_DRIVE_LABEL;
use crate::storage::block::probe::{self, Labels};
use crate::storage::block::{Block, Bus, Disk, Holders, Origin, VolumeId};
use crate::storage::fs::marker::Marker;
use crate::storage::layer::note::{Note, Place};
use crate::storage::layer::stripe;
use crate::storage::select::{VolumeResolver, links};
use crate::sys::mounts::Mounts;
use crate::sys::threads::with_time_limit;
use crate::sys::{Host, open_without_waiting};
use crate::text::{printable, quoted, size};
use anyhow::{Result, ensure};
use std::path::Path;
use std::time::Duration;
use wildmatch::WildMatch;

const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// The mount points that make a disk the system's own.
const SYSTEM_MOUNTS: [&str; 5] = ["/", "/boot", "/boot/efi", "/usr", "/var"];

/// A disk that provably is no Cinder volume.
#[derive(Clone, Debug)]
pub struct LocalDisk {
    pub disk: Disk,
    pub size: u64,
    /// As sysfs gives it. virtio-blk gives none.
    pub model: Option<String>,
    pub role: Role,
    /// Or why it cannot be read. The system's own disk is not read.
    pub writing: Result<Writing, String>,
}

/// What a local disk is for. The names are public, in JSON.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Root,
    Swap,
    ConfigDrive,
    /// Any other. Only such a disk can be a volume's.
    Data,
}

/// What is written on a disk that can say whose it is.
#[derive(Clone, Debug, Default)]
pub struct Writing {
    pub labels: Labels,
    /// The volume that novanode has begun to set up on it, and has not finished.
    pub begun_for: Option<VolumeId>,
    /// How many members the stripe has that it is, or is to become, a member of.
    pub stripe_of: Option<usize>,
}

/// The node's local disks at one moment.
pub struct Survey {
    pub disks: Vec<LocalDisk>,
    /// The rest, each with why it does not count.
    pub others: Vec<(Disk, String)>,
    /// Those that did not even give a serial.
    pub silent: Vec<Block>,
}

impl Survey {
    pub fn take(host: &Host, resolver: &VolumeResolver) -> Result<Self> {
        let scan = resolver.scan(host)?;
        let mounts = Mounts::read(host)?;
        let linked = links::linked_volumes(host);
        let mut survey = Self { disks: Vec::new(), others: Vec::new(), silent: scan.silent.clone() };

        let is_removable =
            |block: &Block| block.name.starts_with("sr") || block.attribute(host, "removable").as_deref() == Some("1");

        for disk in scan.disks.iter().cloned() {
            if let Some(volume) = resolver.identify(disk.clone()) {
                survey.others.push((disk, format!("is the Cinder volume {}", volume.id)));
            } else if is_removable(&disk.block) {
                continue;
            } else if linked.contains(&disk.block.node()) || !is_provably_local(host, &disk) {
                survey.others.push((disk, "may be a Cinder volume".into()));
            } else {
                survey.disks.push(LocalDisk::read(host, &mounts, disk)?);
            }
        }
        Ok(survey)
    }

    /// A line for each disk, for a message.
    pub fn describe(&self) -> String {
        let mut lines: Vec<String> = self.disks.iter().map(LocalDisk::describe).collect();

        lines.extend(self.others.iter().map(|(disk, what)| format!("{} {what}", disk.block.node().display())));
        lines.extend(self.silent.iter().map(|block| format!("{} does not answer", block.node().display())));
        lines.join("\n")
    }
}

/// Whether a disk that shows no volume's ID would show one if it were a volume, or cannot be one at all.
fn is_provably_local(host: &Host, Disk { block, serial }: &Disk) -> bool {
    // Only virtio-blk gives a disk no name at all. Elsewhere that means that the question has failed.
    let is_nameless = serial.bus == Bus::Virtio && block.attribute(host, "serial").as_deref() == Some("");
    let has_answered = is_nameless || !serial.text.is_empty() || serial.wwn.is_some();

    match serial.origin {
        Origin::SilentHypervisor => false,
        // VMware shows a volume's ID as its WWN.
        Origin::NamingHypervisor => has_answered && serial.wwn.is_none(),
        Origin::Array | Origin::Unknown => has_answered && serial.array_uuid.is_none() && !is_remote(host, block),
    }
}

/// Whether a disk comes over iSCSI, Fibre Channel or an NVMe fabric, as a volume on bare metal does.
fn is_remote(host: &Host, disk: &Block) -> bool {
    let path = disk.sys().to_string_lossy();
    if ["/session", "/rport-", "/nvme-fabrics/"].iter().any(|part| path.contains(part)) {
        return true;
    }

    // With native multipath an NVMe disk belongs to a subsystem, which lists its controllers.
    let controllers = host.list(disk.sys().join("device")).unwrap_or_default();
    let transport = |controller: &String| disk.attribute(host, &format!("device/{controller}/transport"));
    controllers.iter().filter(|name| name.starts_with("nvme")).filter_map(transport).any(|kind| kind != "pcie")
}

impl LocalDisk {
    fn read(host: &Host, mounts: &Mounts, disk: Disk) -> Result<Self> {
        let block = disk.block.clone();
        let size = block.size(host);
        let model = block.attribute(host, "device/model").filter(|model| !model.is_empty());

        let carried = Holders::all_mounts(host, mounts, &block)?;
        if carried.iter().any(|mount| SYSTEM_MOUNTS.iter().any(|path| mount.target == Path::new(path))) {
            return Ok(Self { disk, size, model, role: Role::Root, writing: Ok(Writing::default()) });
        }

        let what = format!("the labels of {}", block.node().display());
        let read = move |host: &Host| Writing::read(host, &block, size).map_err(|error| format!("{error:#}"));
        let writing = with_time_limit(host, &what, ANSWER_LIMIT, read).unwrap_or(Err("it does not answer".into()));

        let role = match writing.as_ref().map(|writing| &writing.labels) {
            Ok(labels) if labels.kind.as_deref() == Some("swap") => Role::Swap,
            Ok(labels) if labels.label.as_ref().is_some_and(|label| label.eq_ignore_ascii_case(CONFIG_DRIVE_LABEL)) => {
                Role::ConfigDrive
            }
            _ => Role::Data,
        };
        Ok(Self { disk, size, model, role, writing })
    }

    /// Whether novanode has set it up for this volume, or has begun to.
    pub fn is_marked_for(&self, id: &VolumeId) -> bool {
        self.writing.as_ref().is_ok_and(|writing| {
            stamp::is_on(writing.labels.uuid.as_deref(), id) || writing.begun_for.as_ref() == Some(id)
        })
    }

    /// Whether it is of a kind, as far as its outside and its label show.
    pub fn is_of(&self, kind: &LocalKind) -> bool {
        if self.role != Role::Data {
            return false;
        }

        match kind {
            LocalKind::Ephemeral => {
                self.is_virtual() && self.writing.as_ref().is_ok_and(|writing| writing.labels.is_novas())
            }
            LocalKind::Model(pattern) => {
                self.model.as_ref().is_some_and(|model| WildMatch::new(pattern).matches(model))
            }
        }
    }

    /// Whether the hypervisor has made it. On IDE and SATA, QEMU shows only by the serial that it makes up.
    fn is_virtual(&self) -> bool {
        self.disk.serial.origin == Origin::NamingHypervisor || self.disk.serial.text.starts_with("QM0")
    }

    /// Such as "/dev/vdb (10 GiB, at 0000:00:05.0) holds vfat with the label ephemeral0".
    pub fn describe(&self) -> String {
        let mut outside = size(self.size);
        if let Some(model) = &self.model {
            outside += &format!(", model {}", quoted(model));
        }
        if let Some(address) = self.disk.block.pci_address() {
            outside += &format!(", at {address}");
        }

        let inside = match (self.role, &self.writing) {
            (Role::Root, _) => "is the root disk".into(),
            (Role::Swap, _) => "is swap space".into(),
            (Role::ConfigDrive, _) => "is the config drive".into(),
            (Role::Data, Err(why)) => format!("cannot be read: {why}"),
            (Role::Data, Ok(Writing { labels, .. })) => match (&labels.kind, &labels.label) {
                (Some(kind), Some(label)) => format!("holds {kind} with the label {}", quoted(label)),
                (Some(kind), None) => format!("holds {kind}"),
                (None, _) => "has no signature".into(),
            },
        };
        printable(&format!("{} ({outside}) {inside}", self.disk.block.node().display()))
    }
}

impl Writing {
    fn read(host: &Host, disk: &Block, length: u64) -> Result<Self> {
        ensure!(length > 0, "it has no size yet");
        let device = open_without_waiting(&host.path(disk.node()))?.into_file();
        let labels = probe::labels(&device)?;

        let at_head = Note::read(&device, length, Place::Head)?;
        let at_tail = Note::read(&device, length, Place::Tail)?;
        let stripe_of = match &at_head {
            _ if labels.is_raid_member() => stripe::member_count(&device)?,
            Some(note) => Some(note.members),
            None => None,
        };

        let marker = Marker::read_any(&device, length)?;
        let begun_for = at_head.or(at_tail).map(|note| note.volume).or(marker.map(|marker| marker.volume));
        Ok(Self { labels, begun_for, stripe_of })
    }
}
