//! `volume`.

mod list;
mod mount;
mod probe;
mod subject;

use super::args::{Named, VolumeCommand};
use super::{Context, output};
use crate::config::Selector;
use crate::done::Done;
use crate::duration::Wait;
use crate::storage;
use crate::storage::fs::grow;
use crate::storage::select::{Names, links};
use crate::storage::unmount;
use crate::sys::write::Writer;
use anyhow::Result;
use std::process::ExitCode;
use subject::Subject;

pub fn run(context: &Context, command: VolumeCommand) -> Result<ExitCode> {
    match command {
        VolumeCommand::Mount(options) => return mount::run(context, &options),
        VolumeCommand::List { json, sources } => list::run(context, &sources, json),
        VolumeCommand::Path { wait, named } => path(context, &named, wait.unwrap_or(Wait::NONE)),
        VolumeCommand::Probe { json, policy, named } => probe::run(context, &named, &policy, json),
        VolumeCommand::Unmount(named) => release(context, &named),
        VolumeCommand::Grow { dry_run, named } => grow(context, &named, dry_run),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn path(context: &Context, named: &Named, wait: Wait) -> Result<()> {
    let host = &context.host;
    let subject = Subject::as_configured(context, named)?;
    let attached = subject.locate(wait)?;
    let is_typed_in_full = matches!(&subject.volume.selector, Selector::Id(id) if id.full().is_some());
    if is_typed_in_full && attached.disk.serial.id.as_ref() != Some(&attached.id) && context.require_root("").is_ok() {
        // The device is the answer, whatever becomes of the link.
        let refreshed = Writer::locked(host, false).and_then(|(_lock, mut writer)| {
            links::refresh(&mut writer, Names::gather(host, Some(&subject.config)), Some(&attached.id))
        });
        links::await_udev(
            host,
            &refreshed
                .inspect_err(|error| log::warn!("cannot keep the whole ID for its link: {error:#}"))
                .unwrap_or_default(),
        );
    }
    output::print(&format!("{}\n", attached.disk.block.node().display()))
}

fn release(context: &Context, named: &Named) -> Result<()> {
    context.require_root("unmounting")?;
    let subject = Subject::as_mounted(context, named)?;
    let _lock = storage::lock(&context.host, &subject.name)?;
    report(&unmount::release(&context.host, &subject.config.volumes, &subject.name, &subject.locate_mounted()?)?)
}

fn grow(context: &Context, named: &Named, dry_run: bool) -> Result<()> {
    context.require_root("growing")?;
    let subject = Subject::as_mounted(context, named)?;
    let _lock = (!dry_run).then(|| storage::lock(&context.host, &subject.name)).transpose()?;
    let attached = subject.locate_mounted()?;
    grow::rescan(&context.host, &attached)?;
    report(&grow::grow(&context.host, &subject.name, &attached, subject.volume.partition, dry_run)?)
}

fn report(done: &Done) -> Result<()> {
    done.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    output::print(&(output::indented(&done.message, 0) + "\n"))
}
