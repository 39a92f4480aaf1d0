//! What each step of `boot` did.

use crate::done::Done;
use crate::exit::Exit;
use crate::sys::write::{Change, Writer};
use anyhow::Result;
use serde::Serialize;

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
    pub message: String,
    pub warnings: Vec<String>,
    pub files: Vec<Change>,
    #[serde(skip)]
    pub exit: Option<Exit>,
}

impl Step {
    pub fn new(name: &str, result: Result<Done>) -> Self {
        let (exit, done) = match result {
            Ok(done) => (None, done),
            Err(error) => (Some(Exit::of(&error)), Done { message: format!("{error:#}"), ..Done::default() }),
        };
        let status = if exit.is_some() {
            Status::Failed
        } else if done.changed {
            Status::Changed
        } else {
            Status::Unchanged
        };
        Self {
            name: name.into(),
            status,
            changed: done.changed,
            message: done.message,
            warnings: done.warnings,
            files: Vec::new(),
            exit,
        }
    }

    pub fn skipped(name: &str, why: impl Into<String>) -> Self {
        Self::new(name, Ok(Done::saying(why))).but_skipped()
    }

    /// Runs `work` under the lock on our files, and lists those that it changed, even if it then failed.
    pub fn writing(
        name: &str,
        run: &crate::commands::boot::Run,
        work: impl FnOnce(&mut Writer) -> Result<Done>,
    ) -> Self {
        let (_lock, mut writer) = match Writer::locked(run.host, run.dry_run) {
            Ok(locked) => locked,
            Err(error) => return Self::new(name, Err(error)),
        };
        let result = work(&mut writer).map(|done| Done { changed: done.changed || !writer.changes.is_empty(), ..done });
        let step = Self::new(name, result);
        Self { changed: step.changed || !writer.changes.is_empty(), files: writer.changes, ..step }
    }

    /// For a step that ended well without doing its job.
    pub fn but_skipped(self) -> Self {
        Self { status: if self.exit.is_some() { Status::Failed } else { Status::Skipped }, ..self }
    }
}
