//! What each step of `boot` did. These types are also its public JSON.

use super::Run;
use crate::exit::Exit;
use crate::reason::{Obstacle, Reason};
use crate::state::lock::{Lock, LockName};
use crate::step_report::StepReport;
use crate::sys::write::{Change, Writer};
use anyhow::Result;
use serde::Serialize;

/// All that one `boot` did.
pub struct Report {
    pub steps: Vec<Step>,
    pub lacks_identity: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Changed,
    Unchanged,
    Skipped,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub name: String,
    pub status: Status,
    pub changed: bool,
    /// Why it did not finish, where that has a code.
    pub reason: Option<Reason>,
    pub message: String,
    pub warnings: Vec<String>,
    pub files: Vec<Change>,
    /// Set if it did not finish.
    #[serde(skip)]
    pub exit: Option<Exit>,
    /// Whether it only keeps novanode's own records.
    #[serde(skip)]
    pub is_bookkeeping: bool,
}

impl Report {
    /// The exit status, if any step failed.
    pub fn exit(&self) -> Option<Exit> {
        self.steps.iter().filter_map(|step| step.exit).max()
    }

    pub fn changed(&self) -> bool {
        self.steps.iter().any(|step| step.changed)
    }

    pub fn needs_a_reboot(&self) -> bool {
        self.steps.iter().any(|step| step.reason == Some(Reason::RebootNeeded))
    }

    /// Logs each warning, and then each step that did not finish.
    pub fn log_trouble(&self) {
        for warning in self.steps.iter().flat_map(|step| &step.warnings) {
            log::warn!("{warning}");
        }

        for step in self.steps.iter().filter(|step| step.exit.is_some()) {
            let level = if step.status == Status::Failed { log::Level::Error } else { log::Level::Warn };
            log::log!(level, "{}: {}", step.name, step.message);
        }
    }
}

impl Step {
    pub fn new(name: &str, result: Result<StepReport>) -> Self {
        let reason = result.as_ref().err().and_then(|error| Some(error.downcast_ref::<Obstacle>()?.reason));
        let (status, exit, report) = match result {
            Ok(report) if report.changed => (Status::Changed, None, report),
            Ok(report) => (Status::Unchanged, None, report),
            Err(error) => (Status::Failed, Some(Exit::of(&error)), StepReport::saying(format!("{error:#}"))),
        };

        let StepReport { changed, message, warnings } = report;
        Self {
            name: name.into(),
            status,
            changed,
            reason,
            message,
            warnings,
            files: Vec::new(),
            exit,
            is_bookkeeping: false,
        }
    }

    pub fn skipped(name: &str, why: impl Into<String>) -> Self {
        Self::new(name, Ok(StepReport::saying(why))).but_skipped()
    }

    /// For a change that has to wait for the next reboot. Nothing has gone wrong, but `boot` is not done.
    pub fn deferred(name: &str, why: &str) -> Self {
        Self { status: Status::Skipped, ..Self::new(name, Err(Reason::RebootNeeded.because(why).into())) }
    }

    /// Runs `work` under a lock, and lists the files that it changed, even if it then failed.
    pub fn writing(
        name: &str,
        run: &Run,
        lock: Option<LockName>,
        work: impl FnOnce(&mut Writer) -> Result<StepReport>,
    ) -> Self {
        let _lock = match lock.map(|lock| Lock::unless_dry_run(run.host, lock, run.mode)).transpose() {
            Ok(lock) => lock,
            Err(error) => return Self::new(name, Err(error)),
        };

        let mut writer = Writer::new(run.host, run.mode);
        let mut step = Self::new(name, work(&mut writer));
        if !writer.changes.is_empty() {
            step.note_a_change();
        }
        Self { files: writer.changes, ..step }
    }

    /// Adds what a later part of the same step did.
    pub fn merge(&mut self, later: StepReport) {
        self.warnings.extend(later.warnings);

        if later.changed {
            self.message = format!("{}\n{}", self.message, later.message);
            self.note_a_change();
        }
    }

    /// For a step that ended well without doing its job.
    pub fn but_skipped(self) -> Self {
        Self { status: if self.exit.is_some() { Status::Failed } else { Status::Skipped }, ..self }
    }

    pub fn into_bookkeeping(self) -> Self {
        Self { is_bookkeeping: true, ..self }
    }

    fn note_a_change(&mut self) {
        self.changed = true;

        if self.status == Status::Unchanged {
            self.status = Status::Changed;
        }
    }
}
