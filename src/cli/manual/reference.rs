//! docs/commands.md is made from the `--help` texts. `make docs` runs this test to rewrite it.

use crate::cli::completions::public_commands;
use clap::{Arg, Command};

#[test]
fn the_command_reference_is_what_help_says() {
    crate::testing::assert_is_up_to_date("docs/commands.md", &reference_page());
}

/// What docs/commands.md should hold.
fn reference_page() -> String {
    let mut program = public_commands();
    program.build();

    let options = argument_table(program.get_arguments().collect());
    let commands = command_sections(&program);

    format!(
        "# Commands\n\nThis page is made from the program's `--help` texts by `make docs`.\n\n\
         ## Options\n\nAll but `--version` go before or after a command's name.\n{options}\n## Commands\n{commands}"
    )
}

/// A section for each command at or below `command` that can be run.
fn command_sections(command: &Command) -> String {
    if !command.has_subcommands() {
        return command_section(command);
    }

    let mut sections = String::new();
    for inner in command.get_subcommands() {
        if inner.get_name() != "help" {
            sections += &command_sections(inner);
        }
    }

    sections
}

/// One command's heading, purpose and own arguments.
fn command_section(command: &Command) -> String {
    let mut usage = command.get_bin_name().unwrap().to_owned();
    for argument in command.get_positionals() {
        usage += &format!(" {argument}");
    }

    let purpose = command.get_about().unwrap().to_string();
    let own_arguments =
        command.get_arguments().filter(|argument| !argument.is_global_set() && argument.get_id() != "help");

    format!("\n### {}\n\n{}.\n{}", escaped(&usage), escaped(&purpose), argument_table(own_arguments.collect()))
}

/// A table of the arguments, the positional ones first. Empty if there are none.
fn argument_table(mut arguments: Vec<&Arg>) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    arguments.sort_by_key(|argument| !argument.is_positional());

    let rows: String = arguments.into_iter().map(argument_row).collect();
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

/// One argument, with its help, its choices and its default.
fn argument_row(argument: &Arg) -> String {
    let name = match argument.get_short() {
        Some(letter) => format!("-{letter}, {argument}"),
        None => argument.to_string(),
    };

    let mut meaning = Vec::new();
    if let Some(help) = argument.get_help() {
        meaning.push(help.to_string());
    }
    if argument.get_action().takes_values() {
        let choices: Vec<String> = argument.get_possible_values().iter().map(|value| value.get_name().into()).collect();
        if !choices.is_empty() {
            meaning.push(format!("One of {}", choices.join(", ")));
        }
        for default in argument.get_default_values() {
            meaning.push(format!("[default: {}]", default.display()));
        }
    }

    format!("| `{name}` | {} |\n", escaped(&meaning.join(" ")))
}

/// Help text as one line of Markdown, which would take a bare `<uuid>` for HTML. Text between backticks stays.
fn escaped(help: &str) -> String {
    let mut markdown = String::new();
    let mut is_in_code = false;

    for c in help.chars() {
        match c {
            '`' => is_in_code = !is_in_code,
            '<' | '*' if !is_in_code => markdown.push('\\'),
            _ => {}
        }
        markdown.push(if c == '\n' { ' ' } else { c });
    }

    markdown
}
