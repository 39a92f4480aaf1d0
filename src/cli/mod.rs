//! Arguments and printing. The work itself is in `commands`.

mod args;
mod boot;
mod cloud_config;
mod completions;
mod config;
mod doctor;
mod hooks;
mod identity;
mod install;
mod logging;
#[cfg(test)]
mod manual;
mod metrics;
mod output;
mod status;
mod volume;

use crate::commands::Context;
use crate::commands::install::{Form, Removal};
use crate::exit::Exit;
use crate::sys::Host;
use anyhow::Result;
use args::{Cli, Command, PackageCommand};
use clap::Parser;
use log::LevelFilter;
use std::process::ExitCode;

/// Runs the command line, and returns the exit status.
pub fn run() -> ExitCode {
    let cli = Cli::of_hook().unwrap_or_else(Cli::parse);
    logging::start(match (cli.quiet, cli.verbose) {
        (true, _) => LevelFilter::Error,
        (false, 0) => LevelFilter::Info,
        (false, _) => LevelFilter::Debug,
    });

    dispatch(cli).unwrap_or_else(|error| {
        log::error!("{error:#}");
        Exit::of(&error).code().into()
    })
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let context = Context { host: Host::new(cli.root.as_deref())?, config_file: cli.config };

    match cli.command {
        // These have a result to print, and an exit status that depends on it.
        Command::Status(options) => return status::run(&context, &options),
        Command::Config(command) => return config::run(&context, command),
        Command::Boot(options) => return boot::run(&context, &options),
        Command::Gate(command) => return hooks::gate(&context, command),
        Command::Volume(command) => return volume::run(&context, command),
        Command::Doctor(options) => return doctor::run(&context, options),

        Command::ProviderId(sources) => identity::provider_id(&context, &sources)?,
        Command::Identity { json, sources } => identity::show(&context, &sources, json.format())?,
        Command::CloudConfig(options) => cloud_config::print(&context, &options)?,
        Command::Udev(command) => hooks::udev(&context, command)?,
        Command::Install => install::install(&context, Form::Bare)?,
        Command::Uninstall { purge: true } => install::uninstall(&context, Form::Bare, Removal::Purge)?,
        Command::Uninstall { purge: false } => install::uninstall(&context, Form::Bare, Removal::KeepData)?,
        Command::Package(PackageCommand::Installed) => install::install(&context, Form::Package)?,
        Command::Package(PackageCommand::Removing) => install::uninstall(&context, Form::Package, Removal::KeepData)?,
        Command::Completions { shell } => output::print(&completions::script(shell))?,
    }
    Ok(ExitCode::SUCCESS)
}
