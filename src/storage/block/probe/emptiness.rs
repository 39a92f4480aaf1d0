//! Proves that a filesystem of a type that Nova makes holds no file. It reads the device, and mounts nothing.

mod ext;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod xfs;

use super::Labels;
use crate::identity::{Fat, Image};
use crate::text::quoted;
use anyhow::{Context, Result, anyhow};
use std::fs::File;
use std::io;

/// What a filesystem was found to hold.
#[derive(Clone, Debug, PartialEq)]
pub enum Emptiness {
    /// No file, and no directory but the root and one for `lost+found`.
    Empty,
    /// The rest of a sentence that starts with "it", such as "holds 3 files or directories".
    NotProved(String),
}

impl Emptiness {
    /// An error means that a read has failed, and may work later.
    pub fn of(device: &File, labels: &Labels) -> Result<Self> {
        match labels.kind.as_deref().unwrap_or_default() {
            "vfat" => of_fat(device),
            "ext2" | "ext3" | "ext4" => Ok(ext::examine(device)?),
            "xfs" => Ok(xfs::examine(device)?),
            _ => Ok(Self::unreadable()),
        }
    }

    fn counted(entries: u64) -> Self {
        match entries {
            0 => Self::Empty,
            1 => Self::NotProved("holds a file or a directory".into()),
            _ => Self::NotProved(format!("holds {entries} files or directories")),
        }
    }

    /// What it holds may be only in its journal.
    fn unclean() -> Self {
        Self::NotProved("was not unmounted cleanly, so it may hold files that do not show yet".into())
    }

    fn unreadable() -> Self {
        Self::NotProved("is of a kind in which novanode cannot count the files".into())
    }
}

fn of_fat(device: &File) -> Result<Emptiness> {
    let mut image = Image::new(device)?;
    let fat = Fat::detect(&mut image).map_err(|error| anyhow!("{error}"))?.context("its boot sector is damaged")?;

    Ok(match fat.first_entry(&mut image).map_err(|error| anyhow!("{error}"))? {
        Some(name) => Emptiness::NotProved(format!("holds {}", quoted(&name))),
        None => Emptiness::Empty,
    })
}

fn read(device: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];

    std::os::unix::fs::FileExt::read_exact_at(device, &mut bytes, offset)?;
    Ok(bytes)
}
