//! Shell completions.

use super::args::Cli;
use clap::{Command, CommandFactory};
use clap_complete::Shell;

pub fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public_commands(), "novanode", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// The command line without its internal parts, which clap's generators would offer although they are hidden.
pub fn public_commands() -> Command {
    // A subcommand gets its arguments only when it is built.
    let mut all = Cli::command().disable_help_subcommand(true).disable_help_flag(true).disable_version_flag(true);
    all.build();

    // Leaked, because clap takes only names that live for ever.
    let all: &Command = Box::leak(Box::new(all));
    without_hidden(all).args(all.get_arguments().filter(|argument| argument.is_global_set()))
}

/// It leaves out the global options too, which clap copies into each subcommand.
fn without_hidden(command: &'static Command) -> Command {
    let mut public = Command::new(command.get_name())
        .about(command.get_about().cloned().unwrap_or_default())
        .subcommand_required(command.is_subcommand_required_set())
        .args(command.get_arguments().filter(|argument| !argument.is_hide_set() && !argument.is_global_set()))
        .subcommands(command.get_subcommands().filter(|command| !command.is_hide_set()).map(without_hidden));
    if let Some(version) = command.get_version() {
        public = public.version(version);
    }
    public
}
