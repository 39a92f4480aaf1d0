//! What the kernel's tables show of a volume just now. Taking it waits for no disk.

use super::{SeenDisk, VolumeStatus};
use crate::config::{Selector, Volume};
use crate::storage::block::Holders;
use crate::storage::fs::health::{self, Failure};
use crate::storage::mount::Target;
use crate::storage::select::tags::Tags;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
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
            let is_offline = disk.members().any(|member| member.block().is_offline(host));
            sight.disk = Some(PresentDisk { size: disk.block().size(host), is_offline });
            sight.has_tag_moved = has_tag_moved(host, volume, disk);
        }

        let is_under_foreign_stack = disk.is_foreign && sight.disk.is_some();
        let carried = if is_under_foreign_stack {
            Holders::all_mounts(host, mounts, &disk.block()).unwrap_or_default()
        } else {
            Vec::new()
        };
        for target in Target::all(host, volume) {
            // Which device and which of its directories a foreign stack shows is its owner's choice.
            let shows_it = |mount: &Mount| match disk.is_foreign {
                true if is_under_foreign_stack => mount.target == target.path && carried.contains(mount),
                true => mount.target == target.path && mount.device == disk.device,
                false => target.is_shown_by(mount, &disk.device),
            };
            sight.look_at(host, mounts, &target, shows_it);
        }
        if sight.disk.is_none() && disk.has_number_passed_on(host) {
            sight.has_mounts = false;
        }
        sight
    }

    fn look_at(&mut self, host: &Host, mounts: &Mounts, target: &Target, shows_it: impl Fn(&Mount) -> bool) {
        if let Some(mount) = mounts.at(&target.path).filter(|mount| shows_it(mount)) {
            self.has_mounts = true;
            self.failure = self.failure.or_else(|| health::failure(host, mount));
        } else if mounts.iter().any(shows_it) {
            self.has_mounts = true;
            self.gap = Some(Gap::Covered(target.path.clone()));
        } else if self.gap.is_none() {
            self.gap = Some(Gap::NotMounted(target.path.clone()));
        }
    }
}

fn has_tag_moved(host: &Host, volume: &Volume, disk: &SeenDisk) -> bool {
    let (Selector::Tag(_), Some(id)) = (&volume.selector, &disk.id) else { return false };

    Tags::load(host).resolve(&volume.selector).is_ok_and(|tagged| !id.matches(&tagged))
}
