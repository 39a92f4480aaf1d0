//! Finds the config drive among this machine's disks.
//!
//! Volumes are left out, Cinder's and other drivers' alike: one may carry the label and hold another server's document.

use super::image::DriveError;
use super::stacked::StackedPartitions;
use super::{LABEL, open};
use crate::config::{Config, Volume};
use crate::identity::miss::Miss;
use crate::identity::{DriveUse, Identity};
use crate::storage::block::{Disk, KnownIds, Origin};
use crate::sys::Host;
use crate::text::joined;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// A config drive that could be read.
struct FoundDrive {
    device: PathBuf,
    identity: Identity,
}

/// Looks at every disk and partition that is not a volume. If several are config drives, they must agree.
pub fn scan(host: &Host) -> Result<Identity, Miss> {
    let disks = Disk::all(host).map_err(Miss::temporary)?;
    let known = known_volume_ids(host, &disks);
    let is_virtual = Origin::is_virtual(&disks);
    let (volumes, local_disks): (Vec<Disk>, Vec<Disk>) = disks
        .into_iter()
        .partition(|disk| known.identify(&disk.serial).is_some() || is_an_arrays_volume(disk, is_virtual));
    let stacked = StackedPartitions::find(host, &local_disks);

    let mut found = Vec::new();
    let mut misses = Vec::new();
    for device in [devices_of(host, &local_disks), stacked.on_local_disks].concat() {
        match read_if_labelled(host, &device) {
            Ok(Some(identity)) => found.push(FoundDrive { device, identity }),
            Ok(None) => {}
            Err(miss) => misses.push(miss),
        }
    }

    let Some(first) = found.first() else {
        return Err(no_usable_drive(misses, &volumes));
    };
    let mut identity = first.identity.clone();

    if found.iter().any(|other| other.identity.instance.uuid != identity.instance.uuid) {
        return Err(disagreement(&found));
    }

    let others_devices = [devices_of(host, &volumes), stacked.elsewhere].concat();
    if identity.drive == DriveUse::First && others_devices.contains(&device_that_csi_reads(host)) {
        log::debug!("a Cinder volume is labelled {LABEL} too, so Cinder CSI should try the config drive last");
        identity.drive = DriveUse::Last;
    }
    Ok(identity)
}

/// Whether a storage array gives this disk, as by iSCSI to a pod.
///
/// On bare metal, a disk without a UUID may as well be the RAID controller's, where Ironic puts the drive. A hypervisor's
/// CD-ROM may have any vendor.
fn is_an_arrays_volume(disk: &Disk, is_virtual: bool) -> bool {
    let is_a_cd = disk.block.name.starts_with("sr");

    disk.serial.array_uuid.is_some() || is_virtual && disk.serial.origin == Origin::Array && !is_a_cd
}

/// The IDs by which disks can be recognised as Cinder volumes.
fn known_volume_ids(host: &Host, disks: &[Disk]) -> KnownIds {
    let mut known = KnownIds::load(host);

    // A WWN marks a volume only once its ID is known, and at the first boot only the config knows it.
    if disks.iter().any(|disk| disk.serial.unproven_ids().next().is_some())
        && let Ok(config) = Config::load(host, None)
    {
        let claims: Vec<_> = config.volumes.values().filter_map(Volume::claim).collect();
        known.learn(&claims);
    }

    known
}

/// The device nodes of these disks and of their partitions.
fn devices_of(host: &Host, disks: &[Disk]) -> Vec<PathBuf> {
    let mut devices = Vec::new();
    for disk in disks {
        for block in disk.block.with_partitions(host) {
            devices.push(block.node());
        }
    }
    devices
}

/// The identity on a device, or None if the device is not a config drive.
fn read_if_labelled(host: &Host, device: &Path) -> Result<Option<Identity>, Miss> {
    let mut drive = match open(&host.path(device)) {
        Ok(drive) => drive,
        Err(DriveError::Io(error)) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(Miss::temporary(format!("no permission to read {}", device.display())));
        }
        Err(DriveError::Io(error)) => {
            log::debug!("{error}");
            return Ok(None);
        }
        Err(_) => return Ok(None),
    };

    if !drive.label().eq_ignore_ascii_case(LABEL) {
        return Ok(None);
    }

    match drive.identity() {
        Ok(identity) => Ok(Some(identity)),
        Err(miss) => Err(Miss { reason: format!("{}: {}", device.display(), miss.reason), ..miss }),
    }
}

/// The miss for a scan that found nothing. It is permanent only if there are drives, and all are beyond hope.
fn no_usable_drive(misses: Vec<Miss>, volumes: &[Disk]) -> Miss {
    let is_permanent = !misses.is_empty() && misses.iter().all(|miss| miss.is_permanent);

    let mut reason = format!("no usable drive is labelled {LABEL}");
    if !volumes.is_empty() {
        reason += " (Cinder volumes do not count)";
    }
    for miss in misses {
        reason += "; ";
        reason += &miss.reason;
    }

    Miss { reason, is_permanent }
}

/// The miss for drives that name different instances.
fn disagreement(found: &[FoundDrive]) -> Miss {
    let claims = found.iter().map(|drive| format!("{} says {}", drive.device.display(), drive.identity.instance.uuid));

    Miss::permanent(format!("the drives disagree: {}", joined(claims, ", ")))
}

/// Where the link leads that Cinder CSI follows to the config drive. A volume with the same label may have taken it.
fn device_that_csi_reads(host: &Host) -> PathBuf {
    host.resolve(Path::new("/dev/disk/by-label").join(LABEL))
}
