//! Arguments and printing.

mod args;
mod boot;
mod cloud_config;
mod completions;
mod doctor;
mod identity;
mod install;
#[cfg(test)]
mod manual;
mod output;
mod udev;
mod volume;

use crate::commands::install::Form;
use crate::config::Config;
use crate::exit::{Exit, stop};
use crate::services::gate;
use crate::state::applied_config::ACTIVE;
use crate::sys::Host;
use anyhow::Result;
use args::{Cli, Command, ConfigCommand, GateCommand, PackageCommand};
use clap::Parser;
use std::path::PathBuf;
use std::process::ExitCode;

/// What the global options say.
struct Context {
    host: Host,
    config_file: Option<PathBuf>,
    quiet: bool,
}

impl Context {
    fn config(&self) -> Result<Config> {
        Config::load(&self.host, self.config_file.as_deref())
    }

    /// For commands that an operator needs all the more while the config is broken.
    fn config_or_plan(&self) -> Result<Config> {
        match self.config() {
            Err(error) if self.config_file.is_none() => {
                log::warn!("going on without the config: {error:#}");
                ACTIVE.load(&self.host).ok().flatten().map_or_else(|| Config::from_document(None), Ok)
            }
            result => result,
        }
    }

    fn require_root(&self, what: &str) -> Result<()> {
        if self.host.is_live() && !nix::unistd::geteuid().is_root() {
            stop!(Failed, "{what} needs root; run it with sudo");
        }
        Ok(())
    }
}

pub fn run() -> ExitCode {
    let cli = Cli::for_udev().unwrap_or_else(Cli::parse);
    output::start_logging(cli.verbose > 0, cli.quiet);
    dispatch(cli).unwrap_or_else(|error| {
        log::error!("{error:#}");
        Exit::of(&error).code().into()
    })
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let context = Context { host: Host::new(cli.root.as_deref())?, config_file: cli.config, quiet: cli.quiet };
    match cli.command {
        Command::Boot(options) => return boot::boot(&context, &options),
        Command::Gate(GateCommand::Install) => return boot::install_gates(&context),
        Command::Volume(command) => return volume::run(&context, command),
        Command::Doctor(options) => return doctor::run(&context, options),
        Command::ProviderId(sources) => identity::provider_id(&context, &sources),
        Command::Identity { json, sources } => identity::show(&context, &sources, json),
        Command::CloudConfig(options) => cloud_config::print(&context, &options),
        Command::Config(ConfigCommand::Check) => check_config(&context),
        Command::Udev(command) => udev::run(&context, command),
        Command::Gate(GateCommand::Check { unit }) => gate::pass(&context.host, &unit),
        Command::Gate(GateCommand::Stopped { unit }) => gate::note_stop(&context.host, &unit),
        Command::Gate(GateCommand::Wait) => crate::services::ready::wait(&context.host),
        Command::Install => install::install(&context, Form::Bare),
        Command::Uninstall { purge } => install::uninstall(&context, Form::Bare, purge),
        Command::Package(PackageCommand::Installed) => install::install(&context, Form::Package),
        Command::Package(PackageCommand::Removing) => install::uninstall(&context, Form::Package, false),
        Command::Completions { shell } => output::print(&completions::script(shell)),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn check_config(context: &Context) -> Result<()> {
    let config = context.config()?;
    crate::cloud_config::check(&context.host, &config)?.iter().for_each(|warning| log::warn!("{warning}"));
    output::print(&crate::formats::yaml::emit(&serde_json::to_value(&config)?))
}
