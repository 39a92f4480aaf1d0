//! Every command and flag that the docs show exists.

use super::project;
use crate::cli::args::Cli;
use clap::{Arg, Command, CommandFactory};
use std::fs;
use std::path::PathBuf;

/// Words that may stand before the program's name in a line of shell.
const PREFIXES: [&str; 6] = ["sudo", "$", "-", "exec", "if", "until"];

#[test]
fn every_command_and_flag_in_the_docs_exists() {
    let program = whole_program();
    let pages = [pages_in("."), pages_in("docs"), pages_in("docs/how-to"), pages_in("packaging/man")].concat();

    let mut faults = Vec::new();
    for page in pages {
        for line in code_in(&fs::read_to_string(&page).unwrap(), &program) {
            for word in invocations(&line).iter().filter_map(|words| unknown_word(&program, words)) {
                faults.push(format!("{}: no {word:?}, in {line:?}", page.display()));
            }
        }
    }

    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_command_or_flag_that_does_not_exist_is_noticed() {
    let program = whole_program();
    let page = "Run `volume lst` or `novanode --root dir boot\n--dry-run`.\n\
                ```sh\nsudo novanode boot \\\n  --force | jq -r .\njournalctl -t novanode -f # novanode logs\n```";

    let code = code_in(page, &program);
    let unknown: Vec<_> =
        code.iter().flat_map(|line| invocations(line)).map(|words| unknown_word(&program, &words)).collect();

    assert_eq!(unknown, [Some("lst"), None, Some("--force")]);
}

/// The command line, with its internal commands.
fn whole_program() -> Command {
    let mut program = Cli::command();
    program.build();

    program
}

/// The Markdown files in one of the project's folders.
fn pages_in(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());

    paths.filter(|path| path.extension() == Some("md".as_ref())).collect()
}

/// What a page shows as commands: lines of its code blocks, and code within its text.
fn code_in(page: &str, program: &Command) -> Vec<String> {
    let mut code = Vec::new();

    for (index, part) in page.split("```").enumerate() {
        let is_code_block = index % 2 == 1;
        if is_code_block {
            code.extend(part.replace("\\\n", " ").lines().map(String::from));
            continue;
        }

        for between_backticks in part.split('`').skip(1).step_by(2) {
            code.push(with_program_name(between_backticks, program));
        }
    }

    code
}

/// The code with `novanode` in front if it starts with one of our commands, since text often leaves that out.
fn with_program_name(code: &str, program: &Command) -> String {
    let first_word = code.split(' ').next().unwrap_or_default();

    // `install` alone would be that of coreutils.
    if first_word != "install" && program.find_subcommand(first_word).is_some() {
        return format!("novanode {code}");
    }

    code.to_owned()
}

/// The words after `novanode`, wherever a line of shell runs it.
fn invocations(line: &str) -> Vec<Vec<&str>> {
    let without_comment = line.split('#').next().unwrap_or_default();
    let mut found = Vec::new();

    for command in without_comment.split(['|', ';', '&', '(', ')', '>']) {
        let mut words = command.split_whitespace().skip_while(|word| PREFIXES.contains(word) || word.contains('='));
        let Some(program) = words.next() else { continue };

        if program == "novanode" || program.ends_with("/novanode") {
            found.push(words.collect());
        }
    }

    found
}

/// The first of the words that the program would not know.
fn unknown_word<'a>(program: &Command, words: &[&'a str]) -> Option<&'a str> {
    let mut command = program;
    let mut words = words.iter().map(|word| word.trim_matches(['[', ']', '"', '\'', ',']));

    while let Some(word) = words.next() {
        if word.starts_with('-') && word != "-" {
            let Some(argument) = find_flag(command, word) else { return Some(word) };

            let value_follows = argument.get_action().takes_values() && !word.contains('=');
            if value_follows {
                words.next();
            }
        } else if command.has_subcommands() && word.starts_with(char::is_lowercase) {
            let Some(inner) = command.find_subcommand(word) else { return Some(word) };
            command = inner;
        }
    }

    None
}

/// The argument that a word such as `-v`, `--root` or `--root=dir` names.
fn find_flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let mut arguments = command.get_arguments();

    match word.strip_prefix("--") {
        Some(long) => arguments.find(|argument| argument.get_long() == long.split('=').next()),
        None => arguments.find(|argument| argument.get_short() == word.chars().nth(1)),
    }
}
