//! `boot`.

use super::args::Boot;
use super::logging;
use super::output::{self, Format};
use crate::commands::Context;
use crate::commands::boot::{self, Report, Run, Status, Step};
use crate::exit::Exit;
use crate::reason::Reason;
use crate::state::catalog;
use crate::storage::status::Caller;
use crate::sys::write::{Change, RunMode};
use crate::text::joined;
use anyhow::Result;
use std::process::ExitCode;

/// EX_TEMPFAIL. novanode.service restarts on this alone, which means that there is no identity yet.
const TRY_AGAIN: u8 = 75;
/// That of the longest word for how a step ended.
const OUTCOME_WIDTH: usize = 9;

pub fn run(context: &Context, options: &Boot) -> Result<ExitCode> {
    context.require_root("boot")?;
    let run = Run {
        overrides: options.sources.overrides(),
        caller: if options.as_service { Caller::Service } else { Caller::Operator },
        mode: RunMode::of_flag(options.dry_run),
        accept_new_identity: options.accept_new_identity,
        accept_new_volumes: &options.accept_new_volume,
        ..Run::plain(context)
    };

    let report = run.all()?;
    let status = present(&report, run.mode, options.json.format())?;

    // Under `--root` nothing is ever mounted, and no wait brings a reboot about.
    if options.wait_ready && context.host.can_act() && !report.needs_a_reboot() {
        boot::wait_until_ready(context)?;
        log::info!("the node is ready");
        return Ok(ExitCode::SUCCESS);
    }
    Ok(if options.as_service && report.lacks_identity { TRY_AGAIN.into() } else { status })
}

/// Prints a report, and returns the exit status for it. What went wrong is logged last, where a person looks first.
pub fn present(report: &Report, mode: RunMode, format: Format) -> Result<ExitCode> {
    let printed = match format {
        Format::Json => output::print_json(&serde_json::json!({"changed": report.changed(), "steps": report.steps})),
        Format::Text if logging::is_quiet() && !mode.is_dry_run() => Ok(()),
        Format::Text => output::print(&for_a_person(report, mode)),
    };

    report.log_trouble();
    printed?;
    Ok(report.exit().map_or(0, Exit::code).into())
}

fn for_a_person(report: &Report, mode: RunMode) -> String {
    // Bookkeeping is shown only where nothing else explains the result.
    let has_visible_change = report.steps.iter().any(|step| step.changed && !step.is_bookkeeping);
    let is_shown = |step: &&Step| {
        logging::is_verbose() || !step.is_bookkeeping || step.exit.is_some() || step.changed && !has_visible_change
    };
    let steps: Vec<&Step> = report.steps.iter().filter(is_shown).collect();

    let width = steps.iter().map(|step| step.name.len()).max().unwrap_or(0);
    let rows: String = steps.iter().map(|step| describe(step, width, mode)).collect();
    format!("{}\n\n{rows}", headline(report, mode))
}

/// The result in one line.
fn headline(report: &Report, mode: RunMode) -> String {
    let changes = match (report.changed(), mode) {
        (true, RunMode::DryRun) => "dry run: nothing was written",
        (false, RunMode::DryRun) => "nothing would change",
        (false, RunMode::Act) => "nothing changed",
        (true, RunMode::Act) => "changes were made",
    };

    let unfinished = joined(report.steps.iter().filter(|step| step.exit.is_some()).map(|step| &step.name), ", ");
    match (unfinished.is_empty(), mode) {
        (true, RunMode::DryRun) => changes.into(),
        (true, RunMode::Act) => format!("done; {changes}"),
        (false, RunMode::DryRun) => format!("would not finish: {unfinished}; {changes}"),
        (false, RunMode::Act) => format!("not finished: {unfinished}; {changes}"),
    }
}

/// One step's lines. `width` is that of the longest step's name.
fn describe(step: &Step, width: usize, mode: RunMode) -> String {
    // The log has the words for a step that did not finish.
    let message = match step.exit {
        Some(_) => step.reason.map(|reason| format!("({reason})")).unwrap_or_default(),
        None => step.message.clone(),
    };

    let indent = width + OUTCOME_WIDTH + 4;
    let row =
        format!("{:width$}  {:OUTCOME_WIDTH$}  {}", step.name, outcome(step, mode), output::indented(&message, indent));
    let mut text = format!("{}\n", row.trim_end());

    for file in step.files.iter().filter(|file| logging::is_verbose() || is_worth_showing(file, step)) {
        let what = match &file.diff {
            Some(diff) => diff.clone(),
            None => format!("{} {}", if file.removed { "removed" } else { "wrote" }, file.path.display()),
        };
        text += &format!("{:indent$}{}\n", "", output::indented(&what, indent));
    }
    text
}

fn outcome(step: &Step, mode: RunMode) -> &'static str {
    match (step.exit, step.status) {
        (Some(_), _) if step.reason == Some(Reason::RebootNeeded) => "at reboot",
        (Some(Exit::NotYet), _) => "waiting",
        (Some(Exit::Refused), _) => "refused",
        (Some(Exit::BadInput), _) => "invalid",
        (Some(Exit::Failed), _) | (None, Status::Failed) => "failed",
        (None, Status::Changed) if mode.is_dry_run() => "to change",
        (None, Status::Changed) => "changed",
        (None, Status::Unchanged) => "unchanged",
        (None, Status::Skipped) => "skipped",
    }
}

/// Whether other programs read the file, and the step's own line does not say all that there is to say of it.
fn is_worth_showing(file: &Change, step: &Step) -> bool {
    let is_named = file.diff.is_none() && step.message.contains(&*file.path.to_string_lossy());

    !is_named && !catalog::is_internal(&file.path)
}
