//! Formats, mounts and grows the volumes that an operator names.

pub mod block;
pub mod decide;
pub mod declared;
pub mod fs;
pub mod history;
pub mod job;
pub mod mount;
mod observe;
#[cfg(test)]
mod released_formats;
pub mod select;
pub mod status;
pub mod unmount;

pub use observe::Observation;

use crate::config::{Mode, Volume};
use crate::state::lock::{Lock, LockName};
use crate::storage::select::Attached;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::owner::Owner;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// One place where a volume shows.
pub struct Target<'a> {
    /// With symlinks resolved, as the mount table has it.
    pub path: PathBuf,
    /// None for the filesystem's root.
    subdirectory: Option<&'a str>,
    mode: Option<Mode>,
    owner: Option<&'a Owner>,
}

impl Target<'_> {
    pub fn all<'a>(host: &Host, volume: &'a Volume) -> Vec<Target<'a>> {
        let root = volume.mount.iter().map(|path| (path, None, volume.mode, &volume.owner));
        let binds = volume.binds.iter().map(|(name, bind)| (&bind.path, Some(name.as_str()), bind.mode, &bind.owner));
        let target = |(path, subdirectory, mode, owner): (&PathBuf, _, _, &'a Option<Owner>)| Target {
            path: host.resolve(path),
            subdirectory,
            mode,
            owner: owner.as_ref(),
        };
        root.chain(binds).map(target).collect()
    }

    /// Whether it shows the filesystem's root.
    pub fn is_the_whole(&self) -> bool {
        self.subdirectory.is_none()
    }

    /// Its directory, when the filesystem's root is at `root`.
    pub fn below(&self, root: &Path) -> PathBuf {
        self.subdirectory.map_or_else(|| root.to_owned(), |name| root.join(name))
    }

    fn is(&self, mount: &Mount, device: &str) -> bool {
        mount.device == device && mount.root == self.below(Path::new("/"))
    }

    fn is_mounted(&self, mounts: &Mounts, device: &str) -> bool {
        mounts.at(&self.path).is_some_and(|mount| self.is(mount, device))
    }
}

/// Whether the disk shows at every one of the volume's paths.
pub fn is_mounted(host: &Host, attached: &Attached, volume: &Volume) -> Result<bool> {
    let (number, mounts) = (
        block::device::block_of(host, attached, volume.partition)?.number(host).unwrap_or_default(),
        Mounts::read(host)?,
    );
    Ok(volume.is_to_be_mounted() && Target::all(host, volume).iter().all(|target| target.is_mounted(&mounts, &number)))
}

/// An entry of `options` may hold several.
fn option_words(volume: &Volume) -> impl Iterator<Item = &str> {
    volume.options.iter().flat_map(|option| option.split(','))
}

/// Where the filesystem is looked at before anything else sees it, and where it stays if it has only binds.
pub fn staging_dir(host: &Host, name: &str) -> PathBuf {
    host.resolve("/run/novanode/mnt").join(name)
}

/// Held for the whole of any change to a volume.
pub fn lock(host: &Host, name: &str) -> Result<Lock> {
    lock_if_free(host, name)?.map_or_else(
        || {
            log::info!("waiting for another run to finish with volume {name}");
            Lock::exclusive(host, LockName::Volume(name))
        },
        Ok,
    )
}

pub fn lock_if_free(host: &Host, name: &str) -> Result<Option<Lock>> {
    Lock::if_free(host, LockName::Volume(name))
}
