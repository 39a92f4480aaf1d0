//! Reads the config drive without mounting it.
//!
//! Nova makes the drive as ISO 9660 or FAT, and we need one file from it. `scan` finds the drive among the disks.

mod fat;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod image;
mod iso9660;
mod scan;
mod stacked;

pub use fat::Fat;
pub use image::Image;
pub use scan::scan;

use super::document::{self, Instance};
use super::miss::Miss;
use super::{DriveUse, Identity};
use crate::config::Source;
use crate::sys::{open_without_waiting, read_file};
use image::DriveError;
use iso9660::Iso;
use std::io::{ErrorKind, Read, Seek};
use std::path::Path;

/// The filesystem label that marks a config drive.
pub const LABEL: &str = "config-2";

/// Reads a device, image or directory that the operator named, whatever its label.
pub fn read_named(path: &Path) -> Result<Identity, Miss> {
    if !path.is_dir() {
        return open(path)?.identity();
    }

    let bytes = match read_file(&path.join(document::PATH), document::LIMIT) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::FileTooLarge => return Err(Miss::permanent(error)),
        Err(error) => return Err(Miss::temporary(error)),
    };
    Ok(Identity { instance: parse_document(&bytes)?, source: Source::ConfigDrive, drive: DriveUse::First })
}

/// Opens a device or an image file as a drive.
fn open(path: &Path) -> Result<Drive<fs_err::File>, DriveError> {
    Drive::open(open_without_waiting(path)?)
}

/// Parses a drive's document. Unlike an answer over HTTP it will read the same next time, so every miss is permanent.
fn parse_document(bytes: &[u8]) -> Result<Instance, Miss> {
    document::parse(bytes).map_err(|miss| Miss::permanent(miss.reason))
}

/// A device or an image that holds a filesystem which we can read. It need not be a config drive.
struct Drive<R> {
    image: Image<R>,
    filesystem: Filesystem,
}

enum Filesystem {
    Iso(Iso),
    Fat(Fat),
}

impl<R: Read + Seek> Drive<R> {
    /// Finds out which filesystem `source` holds.
    fn open(source: R) -> Result<Self, DriveError> {
        let mut image = Image::new(source)?;

        if let Some(iso) = Iso::detect(&mut image)? {
            return Ok(Self { image, filesystem: Filesystem::Iso(iso) });
        }
        if let Some(fat) = Fat::detect(&mut image)? {
            return Ok(Self { image, filesystem: Filesystem::Fat(fat) });
        }
        Err(DriveError::UnknownFormat)
    }

    fn label(&self) -> &str {
        match &self.filesystem {
            Filesystem::Iso(iso) => &iso.label,
            Filesystem::Fat(fat) => &fat.label,
        }
    }

    /// The bytes of meta_data.json.
    fn read_document(&mut self) -> Result<Vec<u8>, DriveError> {
        match &self.filesystem {
            Filesystem::Iso(iso) => iso.read_file(&mut self.image, document::PATH, document::LIMIT),
            Filesystem::Fat(fat) => fat.read_file(&mut self.image, document::PATH, document::LIMIT),
        }
    }

    /// The identity that the drive's document gives.
    fn identity(&mut self) -> Result<Identity, Miss> {
        let instance = parse_document(&self.read_document()?)?;

        // Cinder CSI looks for the label in lower case only.
        let drive = if self.label() == LABEL { DriveUse::First } else { DriveUse::Never };

        Ok(Identity { instance, source: Source::ConfigDrive, drive })
    }
}

impl From<DriveError> for Miss {
    fn from(error: DriveError) -> Self {
        match error {
            DriveError::Io(_) => Self::temporary(error),
            _ => Self::permanent(error),
        }
    }
}
