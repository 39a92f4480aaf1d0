//! `boot`.

use super::args::Boot;
use super::{Context, output};
use crate::commands::boot::Report;
use crate::commands::boot::Run;
use crate::commands::boot::Status;
use crate::commands::boot::Step;
use crate::exit::Exit;
use crate::storage::declared::Caller;
use anyhow::Result;
use std::process::ExitCode;

/// EX_TEMPFAIL. novanode.service restarts on this alone, since nothing else mends itself by being run again.
const TRY_AGAIN: u8 = 75;

pub fn run<'a>(context: &'a Context, options: &'a Boot) -> Run<'a> {
    Run {
        host: &context.host,
        config_file: context.config_file.as_deref(),
        overrides: options.sources.overrides(),
        caller: if options.as_service { Caller::Service } else { Caller::Operator },
        dry_run: options.dry_run,
        accept_new_identity: options.accept_new_identity,
        accept_new_volumes: &options.accept_new_volume,
    }
}

pub fn boot(context: &Context, options: &Boot) -> Result<ExitCode> {
    context.require_root("boot")?;
    let report = run(context, options).all()?;
    let status = present(context, options, &report)?;
    Ok(if options.as_service && report.lacks_identity { TRY_AGAIN.into() } else { status })
}

pub fn install_gates(context: &Context) -> Result<ExitCode> {
    let options = Boot::default();
    present(context, &options, &run(context, &options).gates_only()?)
}

pub fn present(context: &Context, options: &Boot, report: &Report) -> Result<ExitCode> {
    let changed = report.steps.iter().any(|step| step.changed);
    let exit = report.steps.iter().filter_map(|step| step.exit).max();
    log_trouble(&report.steps);
    if options.json {
        output::print_json(&serde_json::json!({"changed": changed, "steps": report.steps}))?;
    } else if !context.quiet || options.dry_run {
        let width = report.steps.iter().map(|step| step.name.len()).max().unwrap_or(0);
        let steps: String = report.steps.iter().map(|step| describe(step, width, options.dry_run)).collect();
        let summary = match (changed, options.dry_run) {
            (true, true) => "dry run: nothing was written\n",
            (false, true) => "nothing would change\n",
            (false, false) => "nothing changed\n",
            (true, false) => "",
        };
        output::print(&(steps + summary))?;
    }
    Ok(exit.map_or(0, Exit::code).into())
}

pub fn log_trouble(steps: &[Step]) {
    for step in steps {
        step.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        if step.exit.is_some() {
            log::error!("{}: {}", step.name, step.message);
        }
    }
}

fn describe(step: &Step, width: usize, dry_run: bool) -> String {
    let (status, message) = match step.status {
        Status::Changed if dry_run => ("to change", &*step.message),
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
