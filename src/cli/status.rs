//! `status`.

use super::args::Json;
use super::{metrics, output};
use crate::commands::Context;
use crate::commands::status::{NodeStatus, Part, Problem, ServiceRow, ServiceState};
use crate::exit::Exit;
use crate::sys::write;
use crate::text::{joined, printable};
use anyhow::{Context as _, Result};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args, Default)]
pub struct Options {
    #[command(flatten)]
    json: Json,
    /// Print metrics for Prometheus, and exit 0 whatever they say
    #[arg(long, conflicts_with_all = ["json", "check"])]
    prometheus: bool,
    /// Write the metrics to this file in one step, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE", requires = "prometheus", conflicts_with_all = ["json", "check"])]
    output: Option<PathBuf>,
    /// Print one line, and exit 0 if the node is ready or else 1, as node-problem-detector expects
    #[arg(long, conflicts_with = "json")]
    check: bool,
}

pub fn run(context: &Context, options: &Options) -> Result<ExitCode> {
    let status = NodeStatus::observe(context);
    if options.prometheus {
        export(status, options.output.as_deref())?;
        return Ok(ExitCode::SUCCESS);
    }
    if options.check {
        return check(status);
    }

    let status = status?;
    match options.json.format() {
        output::Format::Json => output::print_json(&status)?,
        output::Format::Text => output::print(&for_a_person(&status))?,
    }
    Ok(status.exit().map_or(0, Exit::code).into())
}

/// A status that cannot be read still gives metrics, or the last good ones would go on being served.
fn export(status: Result<NodeStatus>, file: Option<&Path>) -> Result<()> {
    let status = status.inspect_err(|error| log::error!("{error:#}")).ok();
    let text = metrics::render(status.as_ref());
    let Some(file) = file else { return output::print(&text) };

    // Even if nothing differs, since the file's age shows whether the timer still runs.
    write::replace(&std::path::absolute(file)?, text.as_bytes(), 0o644, None)
        .with_context(|| format!("cannot write {}", file.display()))
}

/// The cause comes first, since node-problem-detector keeps only the start of the line.
fn check(status: Result<NodeStatus>) -> Result<ExitCode> {
    let trouble = match &status {
        Ok(status) => {
            status.problems().first().map(|worst| format!("{} ({}): {}", worst.subject, worst.reason, worst.message))
        }
        Err(error) => Some(format!("{error:#}")),
    };

    let Some(trouble) = trouble else {
        output::print("ready\n")?;
        return Ok(ExitCode::SUCCESS);
    };
    output::print(&format!("not ready: {}\n", printable(trouble.lines().next().unwrap_or_default())))?;
    Ok(ExitCode::FAILURE)
}

fn for_a_person(status: &NodeStatus) -> String {
    let verdict = match status.exit() {
        None => "ready",
        Some(Exit::BadInput) => "not ready: the config needs mending",
        Some(Exit::Refused) => "not ready: a person has to act",
        Some(_) => "not ready: waiting",
    };
    let brief = |part: &Part| if part.reason.is_none() { part.message.clone() } else { String::new() };

    let mut rows = Vec::new();
    for (name, part) in status.parts() {
        rows.push([name.into(), part.state.clone(), brief(part)]);
    }
    for volume in &status.volumes {
        let devices = describe_devices(&volume.devices);
        let paths = joined(volume.paths.iter().map(|path| path.display()), ", ");
        let place = match (devices.is_empty(), paths.is_empty()) {
            (false, false) if volume.part.reason.is_none() => format!("{devices} at {paths}"),
            (false, false) => format!("{devices}, meant for {paths}"),
            (true, true) => brief(&volume.part),
            _ => devices + &paths,
        };
        rows.push([format!("volume {}", volume.name), volume.part.state.clone(), place]);
    }
    for service in &status.services {
        rows.push([service.unit.clone(), service.state.to_string(), describe_wait(service)]);
    }

    let table = output::table(rows);
    let table = joined(table.lines().map(|line| line.trim_end_matches(" -").trim_end()), "\n");
    format!("{verdict}\n\n{table}\n{}", explanations(status))
}

fn describe_wait(service: &ServiceRow) -> String {
    let needs = service.waiting_for.join(", ");

    match service.state {
        ServiceState::Held => format!("waits for {needs}"),
        ServiceState::Running => format!("without {needs}; it would not start again"),
    }
}

/// A paragraph for each cause, with what to do about it.
fn explanations(status: &NodeStatus) -> String {
    let mut text = String::new();

    for Problem { subject, reason, message } in status.problems() {
        text += &format!("\n{subject} ({reason})\n  {}\n", output::indented(message, 2));
    }
    text
}

/// The device that has the filesystem comes first, and then the disks that it rests on.
fn describe_devices(devices: &[PathBuf]) -> String {
    match devices {
        [] => String::new(),
        [only] => only.display().to_string(),
        [top, disks @ ..] => {
            format!("{} (on {})", top.display(), joined(disks.iter().map(|disk| disk.display()), ", "))
        }
    }
}
