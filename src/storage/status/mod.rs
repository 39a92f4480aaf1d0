//! What became of each declared volume since the kernel started.
//!
//! The stored `VolumeStatus` and a `Sight` of the kernel's tables are plain values. `Condition` says from them how
//! the volume is, and `next_step` what to do about it. None of that asks a disk anything.

mod condition;
mod next;
mod seen_disk;
mod sight;
mod version_1;

pub use condition::Condition;
pub use next::{Caller, NextStep, after_failure, is_overdue, next_step};
pub use seen_disk::{Arrival, SeenDisk};
pub use sight::Sight;

use super::plan::{Past, Seen};
use crate::config::{Filesystem, FormatPolicy, Selector, Volume};
use crate::reason::{Class, Obstacle};
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The longest pause between two tries after an error, in seconds.
const LONGEST_BACKOFF: u64 = 60;
/// The same for a wait that no event ends. A look costs little, and services are down meanwhile.
const LONGEST_LOOK_INTERVAL: u64 = 16;

/// The stored status of one volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VolumeStatus {
    /// How the config named the disk. Once it names another, this status says nothing.
    pub selector: Selector,
    #[serde(flatten)]
    pub state: State,
    /// What binds the next try, if novanode makes it by itself.
    pub limits: Limits,
    /// When to try again without an event.
    pub backoff: Option<Backoff>,
}

/// Where the last try left a volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum State {
    /// A run is at work on it, or was killed at that.
    Working { disk: SeenDisk },
    /// Something is in the way. The obstacle's class says whether it waits, is tried again or needs a person.
    Blocked { obstacle: Obstacle, disk: Option<SeenDisk> },
    /// `grown_to` is the disk's size when growing last ended, so that an extend shows.
    Mounted { disk: SeenDisk, grown_to: u64 },
    /// `volume unmount` released it.
    Released { disk: SeenDisk },
}

/// What the first try was told and saw. It keeps a later try from making a filesystem that the first would not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// From `--filesystem`.
    pub filesystem: Option<Filesystem>,
    /// From `--format`.
    pub format: Option<FormatPolicy>,
    /// A disk that showed someone's data is not blank, however it reads later.
    pub seen: Seen,
}

/// The pause before the next try.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    /// How many tries in a row have failed.
    pub failures: u32,
    /// In seconds of uptime.
    pub due: u64,
}

/// Any version of the file.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "it is not a volume's status")]
enum Stored {
    Current(VolumeStatus),
    Version1(version_1::Attempt),
}

impl VolumeStatus {
    pub fn new(volume: &Volume, state: State) -> Self {
        Self { selector: volume.selector.clone(), state, limits: Limits::default(), backoff: None }
    }

    /// None if the volume has not been tried as it is now declared.
    pub fn load(host: &Host, name: &str, volume: &Volume) -> Option<Self> {
        let status = match file(name).load_if_readable(host)? {
            Stored::Current(status) => status,
            Stored::Version1(attempt) => attempt.into_status(volume),
        };

        if !status.selector.names_the_same_volume(&volume.selector) {
            log::debug!("volume {name}: its status is that of {}, which it no longer names", status.selector);
            return None;
        }
        Some(status)
    }

    /// Callers hold the volume's lock.
    pub fn save(&self, host: &Host, name: &str) -> Result<()> {
        file(name).save(&mut Writer::new(host, RunMode::Act), &Stored::Current(self.clone()))?;
        Ok(())
    }

    /// Makes the volume count as one that has not been tried.
    pub fn forget(host: &Host, name: &str) -> Result<()> {
        Writer::new(host, RunMode::Act).remove(file(name).path())?;
        Ok(())
    }

    /// The disk that it is about, if one was found.
    pub fn disk(&self) -> Option<&SeenDisk> {
        match &self.state {
            State::Working { disk } | State::Mounted { disk, .. } | State::Released { disk } => Some(disk),
            State::Blocked { disk, .. } => disk.as_ref(),
        }
    }

    pub fn is_mounted(&self) -> bool {
        matches!(self.state, State::Mounted { .. })
    }

    /// The class of its obstacle, if it is blocked.
    pub fn class(&self) -> Option<Class> {
        match &self.state {
            State::Blocked { obstacle, .. } => Some(obstacle.reason.class()),
            _ => None,
        }
    }
}

fn file(name: &str) -> StateFile<Stored> {
    StateFile::new(catalog::volume_status(name))
}

impl Limits {
    /// The volume as a try that novanode makes by itself may treat it: no more freely than either the config or the
    /// first try's flags allow.
    pub fn narrow(self, volume: &Volume) -> Volume {
        let format = self.format.map_or(volume.format, |flag| flag.and(volume.format));

        volume.with_policy(self.filesystem, Some(format))
    }
}

impl Backoff {
    /// The pause after a try that ended on `obstacle`, if only a timer would bring another. It doubles each time that
    /// it has run out, so the tries that events bring in between do not stretch it.
    pub fn after(obstacle: &Obstacle, earlier: Option<Self>, now: u64) -> Option<Self> {
        if !obstacle.reason.passes_unannounced() {
            return None;
        }
        if let Some(pending) = earlier
            && pending.due > now
        {
            return Some(pending);
        }

        let failures = earlier.map_or(0, |earlier| earlier.failures).saturating_add(1);
        let longest = if obstacle.reason.class() == Class::Waiting { LONGEST_LOOK_INTERVAL } else { LONGEST_BACKOFF };
        Some(Self { failures, due: now + 2_u64.saturating_pow(failures).min(longest) })
    }
}

/// A volume's stored status, with what the kernel shows of it now.
pub struct Assessment {
    pub status: Option<VolumeStatus>,
    pub sight: Sight,
    pub condition: Condition,
}

impl Assessment {
    pub fn of(host: &Host, mounts: &Mounts, name: &str, volume: &Volume) -> Self {
        let status = VolumeStatus::load(host, name, volume);
        let sight = Sight::take(host, mounts, volume, status.as_ref());
        let condition = Condition::of(name, volume, status.as_ref(), &sight);

        Self { status, sight, condition }
    }

    pub fn next_step(&self, caller: Caller) -> NextStep {
        next_step(self.status.as_ref(), &self.sight, caller)
    }

    /// How this caller's next try would treat the volume's past, for those that only describe it.
    pub fn past(&self, caller: Caller, policy: FormatPolicy) -> Past {
        match self.next_step(caller) {
            NextStep::Try(limits) => Past::after(limits.seen, policy),
            _ => Past::Counts,
        }
    }

    /// Why the volume cannot be used, if it cannot.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        match &self.condition {
            Condition::NotReady(obstacle) => Some(obstacle),
            Condition::Mounted | Condition::LinksOnly => None,
        }
    }

    /// Whether its disk was detached from under its mounts, and nobody has cleared up yet.
    pub fn was_pulled(&self) -> bool {
        self.next_step(Caller::Event) == NextStep::ClearPulled
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reason::Reason;

    fn pauses(reason: Reason) -> Vec<u64> {
        let mut backoff = None;
        let mut now = 100;

        let mut pauses = Vec::new();
        while let Some(next) = Backoff::after(&reason.because(""), backoff, now).filter(|_| pauses.len() < 70) {
            assert_eq!(Backoff::after(&reason.because(""), Some(next), next.due - 1), Some(next), "an early try");
            pauses.push(next.due - now);
            (backoff, now) = (Some(next), next.due);
        }
        pauses.dedup();
        pauses
    }

    #[test]
    fn pauses_double_up_to_a_limit_and_only_where_no_event_or_person_is_awaited() {
        assert_eq!(pauses(Reason::DiskUnreadable), [2, 4, 8, 16, 32, 60]);
        assert_eq!(pauses(Reason::ParentNotMounted), [2, 4, 8, 16]);
        assert!(pauses(Reason::DiskMissing).is_empty() && pauses(Reason::UnknownData).is_empty());
    }
}
