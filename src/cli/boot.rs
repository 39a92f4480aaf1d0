//! `boot`.

use super::args::Boot;
use super::output::{self, Format};
use crate::commands::Context;
use crate::commands::boot::{Report, Run, Status, Step};
use crate::exit::Exit;
use crate::storage::status::Caller;
use crate::sys::write::RunMode;
use anyhow::Result;
use std::process::ExitCode;

/// EX_TEMPFAIL. novanode.service restarts on this alone, which means that there is no identity yet.
const TRY_AGAIN: u8 = 75;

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
    Ok(if options.as_service && report.lacks_identity { TRY_AGAIN.into() } else { status })
}

/// Prints a report, and returns the exit status for it.
pub fn present(report: &Report, mode: RunMode, format: Format) -> Result<ExitCode> {
    let changed = report.steps.iter().any(|step| step.changed);
    report.log_trouble();

    if format == Format::Json {
        output::print_json(&serde_json::json!({"changed": changed, "steps": report.steps}))?;
    } else if !output::is_quiet() || mode.is_dry_run() {
        let width = report.steps.iter().map(|step| step.name.len()).max().unwrap_or(0);
        let steps: String = report.steps.iter().map(|step| describe(step, width, mode)).collect();
        let summary = match (changed, mode) {
            (true, RunMode::DryRun) => "dry run: nothing was written\n",
            (false, RunMode::DryRun) => "nothing would change\n",
            (false, RunMode::Act) => "nothing changed\n",
            (true, RunMode::Act) => "",
        };
        output::print(&(steps + summary))?;
    }
    Ok(report.exit().map_or(0, Exit::code).into())
}

/// One step's lines. `width` is that of the longest step's name.
fn describe(step: &Step, width: usize, mode: RunMode) -> String {
    let (status, message) = match step.status {
        Status::Changed if mode.is_dry_run() => ("to change", &*step.message),
        Status::Changed => ("changed", &*step.message),
        Status::Unchanged => ("unchanged", &*step.message),
        Status::Skipped => ("skipped", &*step.message),
        // The whole of it is in the log.
        Status::Failed => ("failed", step.message.lines().next().unwrap_or_default()),
    };
    let indent = width + 13;
    let mut text = format!("{:width$}  {status:9}  {}\n", step.name, output::indented(message, indent));

    for file in &step.files {
        let what = match &file.diff {
            Some(diff) => diff.clone(),
            None => format!("{} {}", if file.removed { "removed" } else { "wrote" }, file.path.display()),
        };
        text += &format!("{:indent$}{}\n", "", output::indented(&what, indent));
    }
    text
}
