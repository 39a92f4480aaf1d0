//! `udev`.

use super::args::UdevCommand;
use super::{Context, output};
use crate::commands::event;
use crate::config;
use crate::exit::stop;
use crate::storage::block::{Block, VolumeId};
use crate::storage::select::{Names, links};
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use std::env;
use std::path::Path;

pub fn run(context: &Context, command: UdevCommand) -> Result<()> {
    let host = &context.host;
    match command {
        UdevCommand::Identify { devpath } => {
            let block = block_at(host, &devpath);
            if !host.exists(block.sys()) {
                stop!(NotYet, "there is no device at {}", block.sys().display());
            }
            let before = env::var("NOVANODE_EARLIER_ID").ok().and_then(|id| id.parse().ok());
            // The first group of an ID reads the same in each of its forms.
            let may_name = |id: &VolumeId| context.config_file.is_some() || config::mentions(host, &id.short()[..8]);
            let mut properties =
                links::properties(host, &block, before, |id| may_name(id).then(|| context.config().ok())?);
            // It spares the rules a second process.
            if !properties.is_empty() && env::var("ACTION").is_ok_and(|action| event::is_routine(host, &block, &action))
            {
                properties.push((".NOVANODE_ROUTINE", "1".into()));
            }
            output::print(&properties.iter().map(|(name, value)| format!("{name}={value}\n")).collect::<String>())
        }
        UdevCommand::Event => {
            let sequence = env::var("SEQNUM").ok().and_then(|number| number.parse::<u64>().ok());
            let (Ok(devpath), Ok(action), Some(sequence)) = (env::var("DEVPATH"), env::var("ACTION"), sequence) else {
                stop!(BadInput, "this is for udev's RUN, which sets DEVPATH, ACTION and SEQNUM");
            };
            event::on_event(host, &block_at(host, devpath.as_ref()), &action, &sequence.to_string())
        }
        UdevCommand::Settle => event::handle(host),
        UdevCommand::Relink => relink(context),
    }
}

fn block_at(host: &Host, devpath: &Path) -> Block {
    let below_sys = devpath.strip_prefix("/sys").or(devpath.strip_prefix("/")).unwrap_or(devpath);
    Block::at(host.resolve(Path::new("/sys").join(below_sys)))
}

/// What woke us may be a directory whose file is still to come, and systemd does not watch while we run.
/// So this ends only after a look that finds nothing new.
fn relink(context: &Context) -> Result<()> {
    for round in 0..20 {
        let (lock, mut writer) = Writer::locked(&context.host, false)?;
        links::refresh(&mut writer, Names::gather(&context.host, context.config().ok().as_ref()), None)?;
        drop(lock);
        if round > 0 && writer.changes.is_empty() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    Ok(())
}
