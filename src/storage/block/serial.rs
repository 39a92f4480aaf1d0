//! Reads a disk's serial from wherever its bus keeps it.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod vpd;

use super::{Block, Origin, VolumeId};
use crate::sys::Host;
use crate::text::unknown_word;
use crate::uuid::Uuid;
use serde::{Deserialize, Serialize};
use std::path::Path;
use strum::{Display, EnumString, VariantNames};

/// How a disk is attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_word::<Bus>)]
pub enum Bus {
    Virtio,
    Scsi,
    Ata,
    Nvme,
    Usb,
    Other,
}

/// What a disk says about which disk it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Serial {
    pub bus: Bus,
    pub origin: Origin,
    /// The serial as the disk gives it. Empty if it has none, or did not answer.
    pub text: String,
    /// The serial, if it is a volume ID.
    pub id: Option<VolumeId>,
    /// The disk's World Wide Name, if that has 16 bytes.
    ///
    /// VMware puts the volume ID here, but any 16-byte WWN looks the same, so it counts only if it equals a known ID.
    pub wwn: Option<Uuid>,
    /// The serial, if it is a UUID that a storage array gave.
    ///
    /// Linux's own iSCSI target gives every disk a random one, so this too counts only if it equals a known ID.
    pub array_uuid: Option<Uuid>,
}

impl Serial {
    /// Reads the serial from sysfs, without opening the disk. What cannot be read counts as not given.
    pub fn read(host: &Host, disk: &Block) -> Self {
        let mut serial = match disk.name.get(..2) {
            Some("vd") => Self::from_texts(Bus::Virtio, disk.attribute(host, "serial").as_slice()),
            Some("nv") => Self::from_texts(Bus::Nvme, disk.attribute(host, "device/serial").as_slice()),
            Some("sd" | "sr" | "hd") => Self::read_scsi(host, disk),
            _ => Self::from_texts(Bus::Other, &[]),
        };

        serial.origin = Origin::of(host, disk, serial.bus);
        if serial.origin == Origin::Array {
            serial.array_uuid = serial.id.take_if(|id| id.full().is_some()).and_then(|id| id.full());
        }
        serial
    }

    /// The serial of a virtio-blk disk that gives this text.
    pub(super) fn of_virtio(text: String) -> Self {
        Self { origin: Origin::NamingHypervisor, ..Self::from_texts(Bus::Virtio, &[text]) }
    }

    /// What the disk shows that is a volume's ID only if something else says that there is such a volume.
    pub fn unproven_ids(&self) -> impl Iterator<Item = Uuid> + use<> {
        self.array_uuid.into_iter().chain(self.wwn)
    }

    /// Reads a disk that the kernel presents as SCSI, which includes ATA and USB ones.
    fn read_scsi(host: &Host, disk: &Block) -> Self {
        let serial_page = read_page(host, disk, "vpd_pg80");
        let names_page = read_page(host, disk, "vpd_pg83");
        let mut texts = Vec::new();
        let mut wwn = None;

        if let Some(serial) = vpd::payload(&serial_page, vpd::SERIAL_PAGE) {
            texts.push(vpd::padded_text(serial));
        }
        for (kind, value) in vpd::designators(&names_page) {
            if kind == vpd::VENDOR_SPECIFIC {
                texts.push(vpd::padded_text(value));
            } else if kind == vpd::NAA
                && let Ok(bytes) = value.try_into()
            {
                wwn = Some(Uuid::from_bytes(bytes));
            }
        }
        if wwn.is_none() {
            wwn = read_wwid(host, disk);
        }

        let bus = if let Some(usb) = usb_device(host, disk) {
            if let Some(serial) = host.attribute(usb.join("serial")) {
                texts.push(serial);
            }
            Bus::Usb
        } else if disk.attribute(host, "device/vendor").as_deref() == Some("ATA") {
            Bus::Ata
        } else {
            Bus::Scsi
        };

        Self { wwn, ..Self::from_texts(bus, &texts) }
    }

    /// The serial of a disk that gives these texts, the most trusted first.
    fn from_texts(bus: Bus, texts: &[String]) -> Self {
        let text = texts.first().cloned().unwrap_or_default();

        Self { bus, origin: Origin::Unknown, text, id: volume_id_among(texts), wwn: None, array_uuid: None }
    }
}

/// The first of the texts that is a volume ID, or a later one that is the same ID at full length.
///
/// QEMU may cut the serial in one page and not in the other.
fn volume_id_among(texts: &[String]) -> Option<VolumeId> {
    let mut ids = texts.iter().filter_map(|text| VolumeId::from_serial(text));
    let first = ids.next()?;

    for other in ids {
        if other.matches(&first) && other.full().is_some() {
            return Some(other);
        }
    }

    Some(first)
}

/// The kernel's copy of one VPD page. Empty if it cannot be read.
fn read_page(host: &Host, disk: &Block, name: &str) -> Vec<u8> {
    match host.read(disk.sys().join("device").join(name)) {
        Ok(Some(page)) => page,
        Ok(None) | Err(_) => Vec::new(),
    }
}

/// The World Wide Name as the kernel shows it, if it has 16 bytes.
fn read_wwid(host: &Host, disk: &Block) -> Option<Uuid> {
    let wwid = disk.attribute(host, "device/wwid")?;

    Uuid::from_hex(wwid.strip_prefix("naa.")?)
}

/// The sysfs directory of the USB device that the disk belongs to, if any.
fn usb_device<'a>(host: &Host, disk: &'a Block) -> Option<&'a Path> {
    for dir in disk.sys().ancestors() {
        if !dir.to_string_lossy().contains("/usb") {
            break;
        }
        if host.exists(dir.join("idVendor")) {
            return Some(dir);
        }
    }

    None
}
