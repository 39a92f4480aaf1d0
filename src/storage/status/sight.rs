//! What the kernel's tables show of a volume just now. Taking it waits for no disk.

use super::{SeenDisk, VolumeStatus};
use crate::config::{Selector, Volume};
use crate::storage::fs::health::{self, Failure};
use crate::storage::mount::Target;
use crate::storage::select::tags::Tags;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use std::path::PathBuf;

/// The facts that a volume's stored status is read against.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// In seconds of uptime.
    pub now: u64,
    /// The disk that the status is about. None if it names none, or that one is gone.
    pub disk: Option<PresentDisk>,
    /// Whether the volume's tag is now on another volume than that disk.
    pub has_tag_moved: bool,
    /// Whether the mount table has that disk at any of the volume's paths.
    pub has_mounts: bool,
    /// A path that does not show that disk.
    pub gap: Option<Gap>,
    /// How the mounted filesystem has failed, if it has.
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug)]
pub struct PresentDisk {
    pub size: u64,
    /// SCSI keeps a disk that it has lost touch with, and fails every request to it.
    pub is_offline: bool,
}

/// How one of a volume's paths fails to show it.
#[derive(Clone, Debug)]
pub enum Gap {
    NotMounted(PathBuf),
    /// It is mounted, and a later mount at or above the path hides it.
    Covered(PathBuf),
}

impl Sight {
    pub fn take(host: &Host, mounts: &Mounts, volume: &Volume, status: Option<&VolumeStatus>) -> Self {
        let mut sight = Self { now: host.uptime().as_secs(), ..Self::default() };
        let Some(disk) = status.and_then(VolumeStatus::disk) else { return sight };

        if disk.is_still_attached(host) {
            let block = disk.block();
            sight.disk = Some(PresentDisk { size: block.size(host), is_offline: block.is_offline(host) });
            sight.has_tag_moved = has_tag_moved(host, volume, disk);
        }

        let targets = Target::all(host, volume);
        for target in &targets {
            sight.look_at(host, mounts, target, &disk.device);
        }
        // The kernel reuses a number only once its mounts are gone, so those are another attachment's.
        if sight.disk.is_none() && disk.is_number_in_use(host) {
            sight.has_mounts = false;
        }
        sight
    }

    fn look_at(&mut self, host: &Host, mounts: &Mounts, target: &Target, device: &str) {
        if let Some(mount) = target.visible_mount(mounts, device) {
            self.has_mounts = true;
            self.failure = self.failure.or_else(|| health::failure(host, mount));
        } else if mounts.iter().any(|mount| target.is_shown_by(mount, device)) {
            self.has_mounts = true;
            self.gap = Some(Gap::Covered(target.path.clone()));
        } else if self.gap.is_none() {
            self.gap = Some(Gap::NotMounted(target.path.clone()));
        }
    }
}

fn has_tag_moved(host: &Host, volume: &Volume, disk: &SeenDisk) -> bool {
    let (Selector::Tag(tag), Some(id)) = (&volume.selector, &disk.id) else { return false };

    Tags::load(host).volume(tag).is_ok_and(|tagged| !id.matches(&tagged.into()))
}
