//! What happens next to a volume, as a pure function of its status, a sight of it, and who is asking.

use super::sight::Gap;
use super::{Backoff, Limits, SeenDisk, Sight, State, VolumeStatus};
use crate::config::Volume;
use crate::reason::{Class, Obstacle, Reason};
use crate::storage::plan::Seen;

/// Who is asking, and so what may be tried again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// A person or their script. This also tries a volume that was refused or unmounted on purpose.
    Operator,
    /// novanode.service. A restart of it tries a refused volume again, but not one that was unmounted on purpose.
    Service,
    /// A disk event or a retry timer. This tries only a disk that is new, or an error whose pause has run out.
    Event,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextStep {
    /// The disk was detached under its mounts: stop its services, and take the mounts away.
    ClearPulled,
    /// Find the disk and mount it, within these limits.
    Try(Limits),
    /// It is in place. Grow the filesystem if there is room.
    Grow,
    /// Nothing. Its condition says why.
    Leave,
}

pub fn next_step(status: Option<&VolumeStatus>, sight: &Sight, caller: Caller) -> NextStep {
    let afresh = NextStep::Try(Limits::default());
    let Some(status) = status else { return afresh };

    // What was true of one attachment says nothing of the next.
    if status.disk().is_some() && sight.disk.is_none() {
        return if status.is_mounted() || sight.has_mounts { NextStep::ClearPulled } else { afresh };
    }

    let is_due = status.backoff.is_some_and(|backoff| backoff.due <= sight.now);
    let again = NextStep::Try(status.limits);
    match (&status.state, caller) {
        (State::Mounted { grown_to, .. }, _) => while_mounted(*grown_to, status, sight, caller),
        (_, Caller::Operator) if sight.has_tag_moved => afresh,
        (_, Caller::Operator) => NextStep::Try(Limits { seen: seen_for_an_operator(status), ..Limits::default() }),
        (State::Released { .. }, _) => NextStep::Leave,
        _ if sight.has_tag_moved => afresh,
        // Whoever asks has the volume's lock, so the run that wrote this was killed.
        (State::Working { .. }, _) => again,
        (State::Blocked { .. }, Caller::Service) => again,
        (State::Blocked { obstacle, disk }, Caller::Event) => match obstacle.reason.class() {
            Class::Waiting => again,
            // A try causes disk events of its own, so only the clock may bring the next.
            Class::Retrying if is_due => again,
            // Somebody else's stack has lost its disk, and no event tells when they have cleared it away.
            Class::Broken => again,
            // The refusal was of a choice between disks, which an attach or a detach can settle.
            Class::Refused if disk.is_none() || obstacle.reason == Reason::SeveralDisks => again,
            _ => NextStep::Leave,
        },
    }
}

/// What an operator's try is held to. One who has been told what is on the disk may have wiped it on purpose. But one
/// who only follows an error, or a disk that has turned to zeros, has decided nothing.
fn seen_for_an_operator(status: &VolumeStatus) -> Seen {
    match &status.state {
        State::Blocked { obstacle, .. }
            if obstacle.reason.class() == Class::Refused && obstacle.reason != Reason::Emptied =>
        {
            Seen::Nothing
        }
        _ => status.limits.seen,
    }
}

fn while_mounted(grown_to: u64, status: &VolumeStatus, sight: &Sight, caller: Caller) -> NextStep {
    let Some(disk) = sight.disk else { return NextStep::Leave };
    // novanode repairs nothing.
    if disk.is_offline || sight.failure.is_some() {
        return NextStep::Leave;
    }

    let is_grow_due = match status.backoff {
        Some(backoff) => backoff.due <= sight.now,
        None => disk.size != grown_to,
    };
    match &sight.gap {
        None if caller != Caller::Event || is_grow_due => NextStep::Grow,
        Some(Gap::NotMounted(_)) if caller == Caller::Operator => NextStep::Try(Limits::default()),
        _ => NextStep::Leave,
    }
}

/// The status after a try that ended on `obstacle`. `disk` is the one that it got as far as, and `limits` what it was
/// told and saw.
pub fn after_failure(
    volume: &Volume,
    obstacle: Obstacle,
    disk: Option<SeenDisk>,
    mut limits: Limits,
    earlier: Option<Backoff>,
    now: u64,
) -> VolumeStatus {
    if disk.is_none() {
        // The try of a disk that comes later is a first one.
        limits = Limits::default();
    }

    let backoff = Backoff::after(&obstacle, earlier, now);
    VolumeStatus { limits, backoff, ..VolumeStatus::new(volume, State::Blocked { obstacle, disk }) }
}

/// Whether there is work that no event and no timer is still to bring, as after a run that was killed.
pub fn is_overdue(status: Option<&VolumeStatus>, sight: &Sight) -> bool {
    let awaits_an_event = status.is_some_and(|status| match status.state {
        State::Blocked { .. } => status.backoff.is_none_or(|backoff| backoff.due >= sight.now),
        _ => false,
    });

    !awaits_an_event && matches!(next_step(status, sight, Caller::Event), NextStep::Try(_) | NextStep::ClearPulled)
}
