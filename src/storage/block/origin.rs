//! Who presents a disk to this machine, which decides what its serial proves.

use super::{Block, Bus, Disk};
use crate::sys::Host;

/// Who presents a disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// QEMU or VMware, which give a volume's disk the volume's ID.
    NamingHypervisor,
    /// Hyper-V or Xen, which do not.
    SilentHypervisor,
    /// A SCSI target or a RAID controller, which makes up its own serials. Such a disk may be another driver's, by
    /// iSCSI. On bare metal it may also be a Cinder volume.
    Array,
    /// The disk does not say, as on ATA, NVMe and USB.
    Unknown,
}

impl Origin {
    pub fn of(host: &Host, disk: &Block, bus: Bus) -> Self {
        if disk.name.starts_with("xvd") {
            return Self::SilentHypervisor;
        }

        match bus {
            Bus::Virtio => Self::NamingHypervisor,
            Bus::Scsi => match disk.attribute(host, "device/vendor").unwrap_or_default().as_str() {
                "QEMU" | "VMware" => Self::NamingHypervisor,
                "Msft" => Self::SilentHypervisor,
                "" => Self::Unknown,
                _ => Self::Array,
            },
            Bus::Ata | Bus::Nvme | Bus::Usb | Bus::Other => Self::Unknown,
        }
    }

    /// Whether the machine with these disks runs under a hypervisor.
    pub fn is_virtual(disks: &[Disk]) -> bool {
        disks.iter().any(|disk| matches!(disk.serial.origin, Self::NamingHypervisor | Self::SilentHypervisor))
    }

    /// Those of a machine's disks that could be a Cinder volume without showing its ID.
    ///
    /// Nova attaches an array's disk directly only to bare metal. Under a hypervisor, such a disk is someone else's.
    pub fn possible_volumes(disks: &[Disk]) -> Vec<&Disk> {
        let is_virtual = Self::is_virtual(disks);

        let may_be_volume = |disk: &&Disk| match disk.serial.origin {
            _ if disk.block.name.starts_with("sr") => false,
            Self::SilentHypervisor => true,
            Self::Array => !is_virtual,
            Self::NamingHypervisor | Self::Unknown => false,
        };
        disks.iter().filter(may_be_volume).collect()
    }
}
