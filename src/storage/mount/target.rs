//! One place where a volume shows.

use crate::config::{Mode, Volume};
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::owner::Owner;
use std::path::{Path, PathBuf};

/// A volume's `mount`, or one of its `binds`.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// With symlinks resolved, as the mount table has it.
    pub path: PathBuf,
    /// None for the filesystem's root.
    pub subdirectory: Option<String>,
    pub mode: Option<Mode>,
    pub owner: Option<Owner>,
}

impl Target {
    pub fn all(host: &Host, volume: &Volume) -> Vec<Self> {
        let mut targets = Vec::new();

        if let Some(path) = &volume.mount {
            let owner = volume.owner.clone();
            targets.push(Self { path: host.resolve(path), subdirectory: None, mode: volume.mode, owner });
        }
        for (name, bind) in &volume.binds {
            let subdirectory = Some(name.clone());
            targets.push(Self {
                path: host.resolve(&bind.path),
                subdirectory,
                mode: bind.mode,
                owner: bind.owner.clone(),
            });
        }
        targets
    }

    /// Whether it shows the filesystem's root.
    pub fn is_the_root(&self) -> bool {
        self.subdirectory.is_none()
    }

    /// The directory that it shows, as a path on the volume.
    pub fn directory(&self) -> PathBuf {
        self.below(Path::new("/"))
    }

    /// The directory that it shows, when the filesystem's root is at `root`.
    pub fn below(&self, root: &Path) -> PathBuf {
        match &self.subdirectory {
            Some(name) => root.join(name),
            None => root.to_owned(),
        }
    }

    /// Whether this line of the mount table puts the right directory of `device` at the path.
    pub fn is_shown_by(&self, mount: &Mount, device: &str) -> bool {
        mount.target == self.path && mount.device == device && mount.root == self.directory()
    }

    /// That mount, unless it is missing or another covers it.
    pub fn visible_mount<'a>(&self, mounts: &'a Mounts, device: &str) -> Option<&'a Mount> {
        mounts.at(&self.path).filter(|mount| self.is_shown_by(mount, device))
    }

    pub fn is_mounted(&self, mounts: &Mounts, device: &str) -> bool {
        self.visible_mount(mounts, device).is_some()
    }
}
