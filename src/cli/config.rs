//! `config`.

use super::args::ConfigCommand;
use super::output::{self, Format};
use crate::commands::Context;
use crate::commands::config_check::{self, Verdict};
use crate::config::SCHEMA;
use crate::config::review::MOST_MISTAKES;
use crate::exit::{Exit, stop};
use crate::formats::yaml;
use crate::text::counted;
use anyhow::Result;
use std::process::ExitCode;

pub fn run(context: &Context, command: ConfigCommand) -> Result<ExitCode> {
    let ConfigCommand::Check { file, json } = command else {
        output::print(SCHEMA)?;
        return Ok(ExitCode::SUCCESS);
    };
    if file.is_some() && context.config_file.is_some() {
        stop!(BadInput, "name the file once, with or without --config");
    }

    let verdict = config_check::run(context, file.as_deref());
    match json.format() {
        Format::Json => output::print_json(&verdict)?,
        Format::Text => print_for_a_person(&verdict)?,
    }
    Ok(if verdict.valid { ExitCode::SUCCESS } else { Exit::BadInput.code().into() })
}

fn print_for_a_person(verdict: &Verdict) -> Result<()> {
    match verdict.mistakes.len() {
        0 => log::info!("the config is valid; with its defaults filled in, it is:"),
        1 => {}
        MOST_MISTAKES.. => log::info!("the config has many mistakes; these are the first {MOST_MISTAKES}:"),
        count => log::info!("the config has {}:", counted(count, "mistake")),
    }

    for mistake in &verdict.mistakes {
        log::error!("{mistake}");
    }
    let printed = match &verdict.config {
        Some(config) => output::print(&yaml::emit(&serde_json::to_value(config)?)),
        None => Ok(()),
    };

    for warning in &verdict.warnings {
        log::warn!("{warning}");
    }
    printed
}
