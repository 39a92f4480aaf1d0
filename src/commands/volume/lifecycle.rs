//! Takes a declared volume one step on: it reads its status, asks what comes next, does that, and stores the result.

use super::lookup::{Lookup, SharedLookup};
use super::{foreign, locate, pulled, upkeep};
use crate::config::applied::AppliedConfig;
use crate::config::{Config, ExistingData, Selector, Volume};
use crate::duration::Wait;
use crate::identity::Search;
use crate::reason::Obstacle;
use crate::services::holds::{self};
use crate::services::own_units;
use crate::state::applied_config;
use crate::state::lock::{Lock, LockName};
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::apply;
use crate::storage::layer::Stack;
use crate::storage::plan::{Past, Request, Seen, Tenure};
use crate::storage::select::tags::Tags;
use crate::storage::status::{Assessment, Caller, Limits, NextStep, SeenDisk, State, VolumeStatus, after_failure};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::RunMode;
use anyhow::{Context, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// How long an event waits for another run to finish with a volume. After that it leaves the volume to a timer, so
/// that events do not pile up behind a disk that has stalled.
const EVENTS_PATIENCE: Duration = Duration::from_secs(10);

/// One caller's work on the declared volumes.
pub struct Lifecycle<'a> {
    pub host: &'a Host,
    pub caller: Caller,
    pub search: &'a Search,
    /// None waits as long as each volume's `wait` says.
    pub wait: Option<Wait>,
    pub flags: MountFlags,
    pub accept_new: &'a [String],
}

/// What an operator's command line says in place of the config, for that one run.
#[derive(Clone, Default)]
pub struct MountFlags {
    /// `--format` and `--filesystem`, which also bind the retries of that run.
    pub limits: Limits,
    pub existing_data: Option<ExistingData>,
    pub options: Option<Vec<String>>,
}

impl MountFlags {
    pub fn asks_for_a_copy(&self) -> bool {
        self.existing_data == Some(ExistingData::Copy)
    }

    pub fn apply_to(&self, volume: &Volume) -> Volume {
        Volume {
            existing_data: self.existing_data.unwrap_or(volume.existing_data),
            options: self.options.as_ref().unwrap_or(&volume.options).clone(),
            ..volume.with_policy(self.limits.filesystem, self.limits.format)
        }
    }
}

/// A declared volume whose lock is held.
pub struct Locked<'a> {
    pub config: &'a Config,
    pub name: &'a str,
    pub volume: &'a Volume,
    applied: &'a Arc<AppliedConfig>,
    shared: &'a SharedLookup,
}

impl Locked<'_> {
    pub fn lookup(&self, host: &Host) -> Arc<Lookup> {
        self.shared.get(host, self.applied)
    }
}

/// What one step has come to.
#[derive(Default)]
pub struct Advanced {
    pub report: StepReport,
    /// Whether services may have been waiting for it.
    pub is_newly_ready: bool,
}

/// What a try has brought into place.
enum InPlace {
    Ours(Stack),
    Foreign(SeenDisk),
}

/// How far a try has got.
struct Attempt {
    disk: Option<SeenDisk>,
    limits: Limits,
}

impl<'a> Lifecycle<'a> {
    pub fn new(host: &'a Host, caller: Caller, search: &'a Search) -> Self {
        Self { host, caller, search, wait: None, flags: MountFlags::default(), accept_new: &[] }
    }

    /// Has a timer bring the next try, if the volume's status asks for one. `last_timer` is the second of the last that
    /// this run has set. If that comes sooner it is enough, since its run sets the next.
    pub fn set_timer(&self, name: &str, volume: &Volume, last_timer: &AtomicU64) -> Result<()> {
        let now = self.assess(name, volume)?;
        let Some(backoff) = now.status.as_ref().and_then(|status| status.backoff) else { return Ok(()) };

        let due = if backoff.due > now.sight.now {
            backoff.due
        } else if now.next_step(Caller::Event) != NextStep::Leave {
            // It is due, and this run did not get to it.
            own_units::next_round(self.host)
        } else {
            return Ok(());
        };

        if !(now.sight.now + 1..=due).contains(&last_timer.load(Ordering::SeqCst)) {
            own_units::look_again_at(self.host, due)?;
            last_timer.store(due, Ordering::SeqCst);
        }
        Ok(())
    }

    fn assess(&self, name: &str, volume: &Volume) -> Result<Assessment> {
        Ok(Assessment::of(self.host, &Mounts::read(self.host)?, name, volume))
    }

    /// One step for one volume. `volume` is how it was declared when the run began.
    pub fn advance(&self, name: &str, volume: &Volume, shared: &SharedLookup) -> Result<Advanced> {
        let host = self.host;
        let foreseen = self.assess(name, volume)?.next_step(self.caller);
        if self.caller == Caller::Event && foreseen == NextStep::Leave {
            return Ok(Advanced::default());
        }
        if matches!(foreseen, NextStep::Try(_) | NextStep::ClearPulled) && matches!(volume.selector, Selector::Tag(_)) {
            log_if_failed(Tags::refresh(host, &self.search.in_a_hurry()));
        }

        let Some(_lock) = self.lock(name)? else { return Ok(Advanced::default()) };
        // Read under the lock, since another `boot` may have applied an edit during the wait.
        let is_gone = || format!("volume {name} is no longer declared");
        let applied = &applied_config::in_force(host)?.with_context(is_gone)?;
        let config = &applied.config;
        let volume = config.volumes.get(name).filter(|volume| volume.is_to_be_mounted()).with_context(is_gone)?;
        let was_mounted = VolumeStatus::load(host, name, volume).is_some_and(|status| status.is_mounted());

        let report = self.take_next_step(&Locked { config, name, volume, applied, shared })?;
        Ok(Advanced { is_newly_ready: report.changed || !was_mounted, report })
    }

    /// None if this is an event, and another run keeps the volume.
    fn lock(&self, name: &str) -> Result<Option<Lock>> {
        if self.caller != Caller::Event {
            return super::lock(self.host, name).map(Some);
        }

        // One waiting event is enough, since it reads the volume's state only once it has the lock.
        let Some(_next_in_line) = Lock::if_free(self.host, LockName::NextInLine(name))? else {
            log::debug!("another event is waiting for volume {name}");
            return Ok(None);
        };

        let lock = Lock::by(self.host, LockName::Volume(name), self.host.uptime() + EVENTS_PATIENCE)?;
        if lock.is_none() {
            log::debug!("another run is still at work on volume {name}");
            own_units::look_again_soon(self.host)?;
        }
        Ok(lock)
    }

    fn take_next_step(&self, locked: &Locked) -> Result<StepReport> {
        let Locked { config, name, volume, .. } = *locked;

        let mut now = self.assess(name, volume)?;
        if now.was_pulled() && self.host.can_act() {
            pulled::clear(self.host, &config.volumes, name, &now)
                .inspect_err(|_| log_if_failed(own_units::look_again_soon(self.host)))?;
            now = self.assess(name, volume)?;
        }

        let next = now.next_step(self.caller);
        log::debug!("volume {name}: {next:?}");
        match (next, now.obstacle()) {
            (NextStep::Try(limits), _) => self.try_to_mount(locked, &now, limits),
            (NextStep::ClearPulled, _) => self.try_to_mount(locked, &now, Limits::default()),
            // An acceptance writes the history anew, which is also how a damaged one is replaced.
            (NextStep::Grow, _) if self.is_accepted(name) => self.try_to_mount(locked, &now, Limits::default()),
            (NextStep::Grow, _) => upkeep::grow_if_mounted(self.host, locked, &now),
            // Whoever tried it has reported it, so an event says nothing.
            (NextStep::Leave, Some(obstacle)) if self.caller != Caller::Event => Err(obstacle.clone().into()),
            (NextStep::Leave, _) => Ok(StepReport::default()),
        }
    }

    fn try_to_mount(&self, locked: &Locked, before: &Assessment, limits: Limits) -> Result<StepReport> {
        // What is known of a disk that has gone says nothing of the next.
        let earlier = before.status.as_ref().filter(|status| status.disk().is_none() || before.sight.disk.is_some());
        let backoff = earlier.and_then(|status| status.backoff);
        let mut attempt = Attempt {
            // If this try fails to find the disk, that is still the one that the limits are about.
            disk: earlier.and_then(VolumeStatus::disk).cloned(),
            limits: if self.caller == Caller::Operator {
                Limits { seen: limits.seen, ..self.flags.limits }
            } else {
                limits
            },
        };

        // While some of its paths are in use it stays on record as mounted, or a pull would not stop its services.
        let is_in_use = earlier.is_some_and(VolumeStatus::is_mounted) && before.sight.has_mounts;
        let may_record = self.host.can_act() && !is_in_use;
        let record = |attempt: &Attempt| match &attempt.disk {
            Some(disk) if may_record => {
                let working = VolumeStatus::new(locked.volume, State::Working { disk: disk.clone() });
                VolumeStatus { limits: attempt.limits, backoff, ..working }.save(self.host, locked.name)
            }
            _ => Ok(()),
        };

        match self.find_and_mount(locked, &mut attempt, record) {
            Ok((InPlace::Ours(stack), report)) if self.host.can_act() => {
                upkeep::after_mount(self.host, locked, &stack, report)
            }
            Ok((InPlace::Foreign(disk), report)) if self.host.can_act() => {
                upkeep::after_foreign_mount(self.host, locked, disk, report)
            }
            Ok((_, report)) => Ok(report),
            Err(error) if may_record => {
                let now = self.host.uptime().as_secs();
                after_failure(locked.volume, Obstacle::of(&error), attempt.disk, attempt.limits, backoff, now)
                    .save(self.host, locked.name)?;
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    fn find_and_mount(
        &self,
        locked: &Locked,
        attempt: &mut Attempt,
        record: impl Fn(&Attempt) -> Result<()>,
    ) -> Result<(InPlace, StepReport)> {
        let Locked { config, name, volume, .. } = *locked;
        let host = self.host;

        let lookup = locked.lookup(host);
        if let Some(theirs) = foreign::find(host, config, &lookup, name)? {
            attempt.disk = Some(SeenDisk::of_foreign(host, &theirs));
            locate::require_mounts_above(host, config, name)?;

            let past = if self.is_accepted(name) { Past::Accepted } else { Past::Counts };
            let request = Request { name, volume, tenure: Tenure::Declared, past };
            let (theirs, report) = foreign::take_up(host, config, &lookup, request, theirs)?;
            return Ok((InPlace::Foreign(SeenDisk::of_foreign(host, &theirs)), report));
        }

        let mut stack = locate::stack(host, config, &lookup, name, RunMode::Act)?;
        attempt.disk = Some(SeenDisk::of(host, &stack));
        locate::require_mounts_above(host, config, name)?;

        let volume = match self.caller {
            Caller::Operator => self.flags.apply_to(volume),
            Caller::Service | Caller::Event => attempt.limits.narrow(volume),
        };
        let past =
            if self.is_accepted(name) { Past::Accepted } else { Past::after(attempt.limits.seen, volume.format) };
        let request = Request { name, volume: &volume, tenure: Tenure::Declared, past };
        if !host.can_act() {
            let report = apply::describe(host, request, &stack, RunMode::Act)?;
            return Ok((InPlace::Ours(stack), report));
        }

        // systemd starts a unit of ours again if it is killed, but nothing does that for a command.
        if self.caller == Caller::Operator && !holds::all(host)?.is_empty() {
            log_if_failed(own_units::look_again_soon(host));
        }
        record(attempt)?;

        let report = apply::mount(host, request, &mut stack, &mut |stack: &Stack, seen: Seen| {
            attempt.disk = Some(SeenDisk::of(host, stack));
            attempt.limits.seen = attempt.limits.seen.max(seen);
            record(attempt)
        })?;
        Ok((InPlace::Ours(stack), report))
    }

    /// Whether an operator has named the volume with `--accept-new-volume`.
    fn is_accepted(&self, name: &str) -> bool {
        self.accept_new.iter().any(|accepted| accepted == name)
    }
}
