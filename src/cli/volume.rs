//! `volume`.

use super::args::{Adopt, Mount, Named, VolumeCommand};
use super::boot;
use super::output::{self, Format};
use crate::commands::Context;
use crate::commands::volume::declaration::Outcome;
use crate::commands::volume::lifecycle::MountFlags;
use crate::commands::volume::probe::{Probe, Verdict};
use crate::commands::volume::{self, Subject, list};
use crate::config::Growth;
use crate::duration::Wait;
use crate::step_report::StepReport;
use crate::storage::plan::Tenure;
use crate::storage::select::local::Role;
use crate::sys::write::RunMode;
use crate::text::{joined, size};
use anyhow::Result;
use std::process::ExitCode;

pub fn run(context: &Context, command: VolumeCommand) -> Result<ExitCode> {
    let as_configured = |named: &Named| Subject::as_configured(context, &named.volume, named.sources.overrides());
    let as_mounted = |named: &Named| Subject::as_mounted(context, &named.volume, named.sources.overrides());

    match command {
        VolumeCommand::List { all, json, sources } => {
            let mut rows = list::run(context, &sources.overrides())?;
            rows.retain(|row| all || is_shown_unasked(row, json.format()));
            print_list(&rows, json.format())?;
        }
        VolumeCommand::Path { wait, named } => {
            let device = volume::path(&as_configured(&named)?, wait.unwrap_or(Wait::NONE))?;
            output::print(&format!("{}\n", device.display()))?;
        }
        VolumeCommand::Probe { json, policy, named } => {
            context.require_root("reading a disk")?;
            print_probe(&volume::probe::run(&as_configured(&named)?, policy.flags())?, json.format())?;
        }
        VolumeCommand::Mount(options) => {
            context.require_root("mounting")?;
            return mount(&as_configured(&options.named)?, &options);
        }
        VolumeCommand::Adopt(options) => {
            context.require_root("adopting a volume")?;
            return adopt(context, &options);
        }
        VolumeCommand::Unmount(named) => {
            context.require_root("unmounting")?;
            print_report(&volume::unmount::run(&as_mounted(&named)?)?)?;
        }
        VolumeCommand::Grow { dry_run, partition, named } => {
            context.require_root("growing")?;
            let growth = if partition { Growth::Partition } else { Growth::Filesystem };
            print_report(&volume::grow::run(&as_mounted(&named)?, growth, RunMode::of_flag(dry_run))?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn mount(subject: &Subject, typed: &Mount) -> Result<ExitCode> {
    let options = volume::mount::Options {
        dir: typed.dir.as_deref(),
        flags: MountFlags {
            limits: typed.policy.flags(),
            existing_data: typed.existing_data,
            options: typed.options.clone(),
        },
        wait: typed.wait,
        tenure: if typed.persist { Tenure::Declared } else { Tenure::UntilReboot },
        mode: RunMode::of_flag(typed.dry_run),
    };

    present(volume::mount::run(subject, &options)?)
}

fn adopt(context: &Context, typed: &Adopt) -> Result<ExitCode> {
    let options = volume::adopt::Options {
        name: typed.name.as_deref(),
        required_by: &typed.required_by,
        overrides: typed.sources.overrides(),
        mode: RunMode::of_flag(typed.dry_run),
    };

    present(volume::adopt::run(context, &typed.path, &options)?)
}

fn present(outcome: Outcome) -> Result<ExitCode> {
    match outcome {
        Outcome::Done(report) => print_report(&report)?,
        Outcome::WouldDeclare(report, changes) => {
            print_report(&report)?;
            output::print(&changes.into_iter().filter_map(|change| change.diff).collect::<String>())?;
        }
        Outcome::Declared(report, applied) => {
            print_report(&report)?;
            return boot::present(&applied?, RunMode::Act, Format::Text);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_report(report: &StepReport) -> Result<()> {
    let printed = output::print(&(output::indented(&report.message, 0) + "\n"));

    // The warnings are given even if stdout is closed.
    report.log_warnings();
    printed
}

/// Scripts take each row of the JSON to have an ID, so a local disk is there only if the config has asked for it.
fn is_shown_unasked(row: &list::Row, format: Format) -> bool {
    match &row.local {
        None => true,
        Some(_) if format == Format::Json => row.name.is_some(),
        Some(local) => local.role == Role::Data,
    }
}

fn print_list(rows: &[list::Row], format: Format) -> Result<()> {
    if format == Format::Json {
        return output::print_json(&rows);
    }
    if rows.is_empty() {
        log::info!("no Cinder volume is attached");
        return Ok(());
    }

    let mut table = vec![["ID", "NAME", "DEVICE", "BUS", "SIZE", "TAGS", "CONTENT", "PV", "MOUNTS"].map(String::from)];
    for row in rows {
        table.push([
            row.id.as_ref().map_or_else(|| local_cell(row), ToString::to_string),
            row.name.clone().unwrap_or_default(),
            row.device.clone(),
            row.bus.to_string(),
            size(row.size),
            joined(&row.tags, ","),
            row.content.clone(),
            row.persistent_volume.clone().unwrap_or_default(),
            mounts_cell(row),
        ]);
    }
    output::print(&output::table(table))
}

/// What stands for the ID of a local disk, such as "local, ephemeral0".
fn local_cell(row: &list::Row) -> String {
    let detail = match &row.local {
        Some(local) if local.role != Role::Data => Some(local.role.to_string()),
        Some(local) => local.label.clone().filter(|label| label.starts_with("ephemeral")).or(local.model.clone()),
        None => None,
    };

    detail.map_or("local".into(), |detail| format!("local, {detail}"))
}

/// A volume that another device is built on is in use, even if nothing is mounted.
fn mounts_cell(row: &list::Row) -> String {
    let mounts = row.mounts.join(",");

    match &row.held_by {
        Some(holder) => format!("{mounts} (held by {holder})").trim_start().into(),
        None => mounts,
    }
}

fn print_probe(probe: &Probe, format: Format) -> Result<()> {
    if format == Format::Json {
        return output::print_json(probe);
    }

    let verdict = match probe.action {
        Verdict::Mount => "it would be mounted",
        Verdict::Format => "it would be formatted",
        Verdict::Refuse => "it would be refused",
        Verdict::None => "nothing would be done",
    };
    let formatting = match &probe.formatted_under[..] {
        [] => "no setting would let novanode format this disk".into(),
        policies => format!("formatting this disk takes {}", joined(policies, " or ")),
    };

    let rows = [
        ("volume", probe.id.to_string()),
        ("device", format!("{}, {}", probe.device.display(), size(probe.size))),
        ("content", probe.description.clone()),
        ("format", format!("{}; {formatting}", probe.policy)),
    ];
    output::print(&format!("{verdict}\n  {}\n\n", output::indented(&probe.reason, 2)))?;
    output::print(&rows.map(|(key, value)| format!("{key:9}{}\n", output::indented(&value, 9))).concat())
}
