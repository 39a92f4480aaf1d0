//! How a volume is, as a pure function of its status and a sight of it. Gates, `status` and `doctor` all go by this.

use super::sight::Gap;
use super::{Sight, State, VolumeStatus};
use crate::config::Volume;
use crate::reason::{Class, Obstacle, Reason};
use crate::storage::fs::health::Failure;

/// Whether a volume can be used.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// It is at all of its paths, and works.
    Mounted,
    /// It has no paths, so nothing waits for it.
    LinksOnly,
    NotReady(Obstacle),
}

impl Condition {
    pub fn of(name: &str, volume: &Volume, status: Option<&VolumeStatus>, sight: &Sight) -> Self {
        let Some(first_path) = volume.paths().next() else { return Self::LinksOnly };
        let not_yet = format!("volume {name} ({}) is not mounted at {} yet", volume.selector, first_path.display());
        let Some(status) = status else { return Self::NotReady(Reason::NotTried.because(not_yet)) };

        let obstacle = match &status.state {
            _ if status.disk().is_some() && sight.disk.is_none() && sight.has_mounts => {
                Reason::DiskGone.because(format!(
                    "volume {name} was detached while it was mounted\n\
                 novanode stops its services and unmounts it; attach it again, and they start"
                ))
            }
            _ if status.disk().is_some() && sight.disk.is_none() => {
                Reason::DiskMissing.because(format!("{not_yet}: its disk was detached"))
            }
            State::Working { .. } => Reason::Working.because(format!("{not_yet}: novanode is at work on it")),
            State::Blocked { obstacle, .. } => explain(name, obstacle, &not_yet),
            State::Released { .. } => Reason::Released.because(unmounted_from(name, first_path)),
            State::Mounted { .. } => match trouble_with_mount(name, sight) {
                Some(obstacle) => obstacle,
                None => return Self::Mounted,
            },
        };
        Self::NotReady(obstacle)
    }
}

/// The stored obstacle, with what happens next.
fn explain(name: &str, obstacle: &Obstacle, not_yet: &str) -> Obstacle {
    let Obstacle { reason, message } = obstacle;

    match reason.class() {
        Class::Waiting => reason.because(format!("{not_yet}: {message}")),
        Class::Retrying => reason.because(format!("{message}\nnovanode tries again by itself")),
        // Its message names the command, and `volume mount` would only refuse again.
        _ if reason.needs_acceptance() => obstacle.clone(),
        _ => reason.because(format!("{message}\nonce that is mended, run `novanode volume mount {name}`")),
    }
}

/// What has gone wrong with a volume since it was mounted.
fn trouble_with_mount(name: &str, sight: &Sight) -> Option<Obstacle> {
    let recover = format!(
        "`dmesg` says why; mend that first, and take a snapshot\n\
         then stop its services, run `novanode volume unmount {name}` and `novanode volume mount {name}`, and start them"
    );

    if sight.disk.is_some_and(|disk| disk.is_offline) {
        return Some(
            Reason::DiskGone.because(format!("the kernel has taken the disk of volume {name} offline\n{recover}")),
        );
    }

    let obstacle = match (sight.failure, &sight.gap) {
        (Some(Failure::ShutDown), _) => {
            Reason::FilesystemShutDown.because(format!("the filesystem of volume {name} has shut down\n{recover}"))
        }
        (Some(Failure::ReadOnly), _) => {
            Reason::FilesystemReadOnly.because(format!("the filesystem of volume {name} has gone read-only\n{recover}"))
        }
        (None, Some(Gap::Covered(path))) => Reason::MountCovered.because(format!(
            "another mount hides volume {name} at {}\n\
             stop its services, and undo the other mount; if that has a line in /etc/fstab, novanode waits for it next time",
            path.display()
        )),
        (None, Some(Gap::NotMounted(path))) => Reason::UnmountedByHand.because(unmounted_from(name, path)),
        (None, None) => return None,
    };
    Some(obstacle)
}

fn unmounted_from(name: &str, path: &std::path::Path) -> String {
    format!("volume {name} was unmounted from {}\n`novanode volume mount {name}` brings it back", path.display())
}
