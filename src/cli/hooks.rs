//! `udev` and `gate`: the commands that udev and systemd call, with some of their arguments in the environment.

use super::args::{GateCommand, UdevCommand};
use super::{boot, output};
use crate::commands::event::{self, Action, identify};
use crate::commands::{self, Context, gate};
use crate::exit::stop;
use crate::services::ready;
use crate::storage::block::Block;
use crate::storage::block::probe::Labels;
use crate::sys::Host;
use crate::sys::write::RunMode;
use anyhow::Result;
use std::env;
use std::path::Path;
use std::process::ExitCode;

pub fn udev(context: &Context, command: UdevCommand) -> Result<()> {
    let host = &context.host;
    let action = env::var("ACTION").ok().map(|word| Action::parse(&word));

    match command {
        UdevCommand::Identify { devpath } => {
            let before = env::var("NOVANODE_EARLIER_ID").ok().and_then(|id| id.parse().ok());
            let labels =
                Labels { uuid: env::var("ID_FS_UUID").ok(), label: env::var("ID_FS_LABEL").ok(), ..Labels::default() };
            let properties = identify::properties(context, &block_at(host, &devpath), before, &labels, action)?;

            output::print(&properties.iter().map(|(name, value)| format!("{name}={value}\n")).collect::<String>())
        }
        UdevCommand::Event => {
            let sequence = env::var("SEQNUM").ok().and_then(|number| number.parse().ok());
            let (Ok(devpath), Some(action), Some(sequence)) = (env::var("DEVPATH"), action, sequence) else {
                stop!(BadInput, "this is for udev's RUN, which sets DEVPATH, ACTION and SEQNUM");
            };

            event::on_event(host, &block_at(host, devpath.as_ref()), action, sequence)
        }
        UdevCommand::Settle => event::handle(host),
        UdevCommand::Relink => identify::relink(context),
    }
}

/// The device at udev's `%p`, with or without /sys in front.
fn block_at(host: &Host, devpath: &Path) -> Block {
    let below_sys = devpath.strip_prefix("/sys").or(devpath.strip_prefix("/")).unwrap_or(devpath);
    let path = Path::new("/sys").join(below_sys);

    // udev's own paths have no symlink on them.
    Block::at(if below_sys.starts_with("devices") { path } else { host.resolve(path) })
}

pub fn gate(context: &Context, command: GateCommand) -> Result<ExitCode> {
    let host = &context.host;

    match command {
        GateCommand::Install => {
            let report = commands::boot::Run::plain(context).config_only()?;
            return boot::present(&report, RunMode::Act, output::Format::Text);
        }
        GateCommand::Check { unit } => {
            // The service's working directory may be the mount point, which a waiting gate would then keep busy.
            env::set_current_dir("/")?;
            gate::check(host, &unit)?;
        }
        GateCommand::Stopped { unit } => gate::note_stop(host, &unit, &env::var("SERVICE_RESULT").unwrap_or_default())?,
        GateCommand::Wait => ready::wait(host)?,
    }
    Ok(ExitCode::SUCCESS)
}
