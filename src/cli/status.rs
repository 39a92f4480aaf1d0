//! `status`.

use super::output;
use crate::commands::Context;
use crate::commands::status::{NodeStatus, Part, ServiceRow, ServiceState};
use crate::exit::Exit;
use crate::text::joined;
use anyhow::Result;
use std::process::ExitCode;

pub fn run(context: &Context, format: output::Format) -> Result<ExitCode> {
    let status = NodeStatus::observe(context)?;

    match format {
        output::Format::Json => output::print_json(&status)?,
        output::Format::Text => output::print(&for_a_person(&status))?,
    }
    Ok(status.exit().map_or(0, Exit::code).into())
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
    for (name, part) in [("config", &status.config), ("identity", &status.identity)] {
        rows.push([name.into(), part.state.clone(), brief(part)]);
    }
    for volume in &status.volumes {
        let devices = joined(volume.devices.iter().map(|device| device.display()), ", ");
        let paths = joined(volume.paths.iter().map(|path| path.display()), ", ");
        let place = match (devices.is_empty(), paths.is_empty()) {
            (false, false) => format!("{devices} at {paths}"),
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
    let mut causes = vec![
        ("config".to_owned(), status.config.reason, &status.config.message),
        ("identity".to_owned(), status.identity.reason, &status.identity.message),
    ];
    for volume in &status.volumes {
        causes.push((format!("volume {}", volume.name), volume.part.reason, &volume.part.message));
    }
    for service in status.services.iter().filter(|service| service.has_own_cause) {
        causes.push((service.unit.clone(), Some(service.reason), &service.message));
    }

    let mut text = String::new();
    for (subject, reason, message) in causes {
        if let Some(reason) = reason {
            text += &format!("\n{subject} ({reason})\n  {}\n", output::indented(message, 2));
        }
    }
    text
}
