//! Reads a disk's serial from wherever its bus keeps it.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use super::{Block, VolumeId};
use crate::sys::Host;
use crate::text::unknown_word;
use crate::uuid::Uuid;
use serde::{Deserialize, Serialize};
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

#[derive(Clone, Debug, PartialEq)]
pub struct Serial {
    pub bus: Bus,
    /// As the disk gives it. Empty if it has none, or did not answer.
    pub text: String,
    /// The serial, if it is a volume ID.
    pub id: Option<VolumeId>,
    /// VMware puts the volume ID here, but any 16-byte WWN looks the same, so it counts only if it equals a known ID.
    pub wwn: Option<Uuid>,
}

impl Serial {
    pub fn read(host: &Host, disk: &Block) -> Self {
        let (mut texts, mut wwn) = (Vec::new(), None);
        let bus = match disk.name.get(..2).unwrap_or_default() {
            "vd" => {
                texts.extend(disk.attribute(host, "serial"));
                Bus::Virtio
            }
            "nv" => {
                texts.extend(disk.attribute(host, "device/serial"));
                Bus::Nvme
            }
            "sd" | "sr" | "hd" => {
                let page =
                    |name: &str| host.read(disk.sys().join("device").join(name)).ok().flatten().unwrap_or_default();
                let identification = page("vpd_pg83");
                texts.extend(payload(&page("vpd_pg80"), 0x80).map(padded_text));
                for (kind, value) in designators(&identification) {
                    match (kind, <[u8; 16]>::try_from(value)) {
                        (VENDOR_SPECIFIC, _) => texts.push(padded_text(value)),
                        (NAA, Ok(bytes)) => wwn = Some(Uuid::from_bytes(bytes)),
                        _ => {}
                    }
                }
                wwn = wwn.or_else(|| Uuid::from_hex(disk.attribute(host, "device/wwid")?.strip_prefix("naa.")?));
                if let Some(usb) = usb_device(host, disk) {
                    texts.extend(host.attribute(usb.join("serial")));
                    Bus::Usb
                } else if disk.attribute(host, "device/vendor").as_deref() == Some("ATA") {
                    Bus::Ata
                } else {
                    Bus::Scsi
                }
            }
            _ => Bus::Other,
        };
        // QEMU may cut the serial in one page and not in the other.
        let longer = |first: VolumeId, other: VolumeId| if first.matches(&other) { first.max(other) } else { first };
        let id = texts.iter().filter_map(|text| VolumeId::from_serial(text)).reduce(longer);
        Self { bus, text: texts.into_iter().next().unwrap_or_default(), id, wwn }
    }
}

fn usb_device<'a>(host: &Host, disk: &'a Block) -> Option<&'a std::path::Path> {
    let mut below_usb = disk.sys().ancestors().take_while(|dir| dir.to_string_lossy().contains("/usb"));
    below_usb.find(|dir| host.exists(dir.join("idVendor")))
}

/// Designator types in SPC-4, table "DESIGNATOR TYPE field".
const VENDOR_SPECIFIC: u8 = 0;
const NAA: u8 = 3;

/// What follows a VPD page's header, unless the page is another or is cut short.
fn payload(page: &[u8], code: u8) -> Option<&[u8]> {
    let ([_, actual, high, low], rest) = page.split_first_chunk()?;
    rest.get(..usize::from(u16::from_be_bytes([*high, *low]))).filter(|_| *actual == code)
}

/// Type and value of each name that page 0x83 gives the disk itself, as opposed to its port or target.
fn designators(page: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut rest = payload(page, 0x83).unwrap_or_default();
    let all = std::iter::from_fn(move || {
        let ([_, flags, _, length], tail) = rest.split_first_chunk()?;
        let (value, tail) = tail.split_at_checked(usize::from(*length))?;
        rest = tail;
        Some((*flags, value))
    });
    all.filter(|(flags, _)| flags & 0x30 == 0).map(|(flags, value)| (flags & 0x0f, value))
}

fn padded_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_matches([' ', '\0']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_page_yields_no_part_of_a_serial() {
        let page = b"\x00\x80\x00\x2417c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6";
        assert_eq!(payload(page, 0x80), Some(&page[4..]));
        assert!((0..page.len()).all(|length| payload(&page[..length], 0x80).is_none()));
    }

    #[test]
    fn names_of_the_port_are_not_the_disks() {
        let page = b"\x00\x83\x00\x0c\x01\x13\x00\x02po\x02\x00\x00\x02lu";
        assert_eq!(designators(page).collect::<Vec<_>>(), [(VENDOR_SPECIFIC, &b"lu"[..])]);
    }
}
