//! The config drive, read without mounting it.

mod fat;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod image;
mod iso9660;

use super::document::{self, Instance};
use super::{DriveUse, Miss};
use crate::config::{Config, Volume};
use crate::storage::block::{Disk, KnownIds};
use crate::sys::Host;
use crate::sys::open_without_waiting;
use crate::sys::read_file;
use crate::text::joined;
use fat::Fat;
use image::{DriveError, Image};
use iso9660::Iso;
use std::io::{Read, Seek};
use std::path::Path;

const LABEL: &str = "config-2";

enum Filesystem {
    Iso(Iso),
    Fat(Fat),
}

impl Filesystem {
    fn document(&self, image: &mut Image<impl Read + Seek>) -> Result<Vec<u8>, DriveError> {
        match self {
            Self::Iso(iso) => iso.read(image, document::PATH, document::LIMIT),
            Self::Fat(fat) => fat.read(image, document::PATH, document::LIMIT),
        }
    }
}

struct Drive<R> {
    image: Image<R>,
    filesystem: Filesystem,
}

impl<R: Read + Seek> Drive<R> {
    fn open(source: R) -> Result<Self, DriveError> {
        let mut image = Image::new(source)?;
        let filesystem = match Iso::detect(&mut image)? {
            Some(iso) => Filesystem::Iso(iso),
            None => Filesystem::Fat(Fat::detect(&mut image)?.ok_or(DriveError::UnknownFormat)?),
        };
        Ok(Self { image, filesystem })
    }

    fn label(&self) -> &str {
        match &self.filesystem {
            Filesystem::Iso(iso) => &iso.label,
            Filesystem::Fat(fat) => &fat.label,
        }
    }

    fn instance(&mut self) -> Result<(Instance, DriveUse), Miss> {
        let bytes = self.filesystem.document(&mut self.image)?;
        // Cinder CSI looks for the label in lower case only.
        Ok((parse(&bytes)?, if self.label() == LABEL { DriveUse::First } else { DriveUse::Never }))
    }
}

impl From<DriveError> for Miss {
    fn from(error: DriveError) -> Self {
        if matches!(error, DriveError::Io(_)) { Self::for_now(error) } else { Self::for_good(error) }
    }
}

/// Unlike an answer over HTTP, a drive will read the same next time.
fn parse(bytes: &[u8]) -> Result<Instance, Miss> {
    document::parse(bytes).map_err(|miss| Miss::for_good(miss.reason))
}

fn open(path: &Path) -> Result<Drive<fs_err::File>, DriveError> {
    Drive::open(open_without_waiting(path)?)
}

/// A device, image or directory that the operator named, whatever its label.
pub fn read_named(path: &Path) -> Result<(Instance, DriveUse), Miss> {
    if !path.is_dir() {
        return open(path)?.instance();
    }
    match read_file(&path.join(document::PATH), document::LIMIT) {
        Ok(bytes) => Ok((parse(&bytes)?, DriveUse::First)),
        Err(error) if error.kind() == std::io::ErrorKind::FileTooLarge => Err(Miss::for_good(error)),
        Err(error) => Err(Miss::for_now(error)),
    }
}

/// Looks at every disk and partition that is not a Cinder volume.
pub fn scan(host: &Host) -> Result<(Instance, DriveUse), Miss> {
    let disks = Disk::all(host).map_err(Miss::for_now)?;
    let mut known = KnownIds::load(host);
    // A WWN marks a volume only once its ID is known, and at the first boot only the config knows it.
    if disks.iter().any(|disk| disk.serial.wwn.is_some())
        && let Ok(config) = Config::load(host, None)
    {
        known.learn(&config.volumes.values().filter_map(Volume::claim).collect::<Vec<_>>());
    }
    let (volumes, own): (Vec<Disk>, _) = disks.into_iter().partition(|disk| known.identify(&disk.serial).is_some());
    let (mut found, mut misses) = (Vec::new(), Vec::new());
    for node in own.iter().flat_map(|disk| disk.block.with_partitions(host)).map(|block| block.node()) {
        match open(&host.path(&node)) {
            Ok(mut drive) if drive.label().eq_ignore_ascii_case(LABEL) => match drive.instance() {
                Ok(answer) => found.push((node, answer)),
                Err(miss) => misses.push(Miss { reason: format!("{}: {}", node.display(), miss.reason), ..miss }),
            },
            Err(DriveError::Io(error)) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                misses.push(Miss::for_now(format!("no permission to read {}", node.display())));
            }
            Err(DriveError::Io(error)) => log::debug!("{error}"),
            Ok(_) | Err(_) => {}
        }
    }
    let Some((_, (instance, usable))) = found.first().cloned() else {
        let lasting = !misses.is_empty() && misses.iter().all(|miss| miss.lasting);
        let but = if volumes.is_empty() { "" } else { " (Cinder volumes do not count)" };
        let reasons = [format!("no usable drive is labelled {LABEL}{but}")]
            .into_iter()
            .chain(misses.into_iter().map(|miss| miss.reason));
        return Err(Miss { reason: joined(reasons, "; "), lasting });
    };
    if found.iter().any(|(_, (other, _))| other.uuid != instance.uuid) {
        let claims = found.iter().map(|(node, (instance, _))| format!("{} says {}", node.display(), instance.uuid));
        return Err(Miss::for_good(format!("the drives disagree: {}", joined(claims, ", "))));
    }
    // CSI follows this link. If a volume has the label too, it may lead there.
    let linked = host.resolve(Path::new("/dev/disk/by-label").join(LABEL));
    let contested =
        volumes.iter().flat_map(|disk| disk.block.with_partitions(host)).any(|block| block.node() == linked);
    Ok((instance, if contested && usable == DriveUse::First { DriveUse::Last } else { usable }))
}
