//! Tests that keep the docs, and the man pages that are made from them, in step with the program.

use super::args::Cli;
use super::completions::public_commands;
use crate::config::Config;
use crate::formats::yaml;
use clap::{Arg, Command, CommandFactory};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Help text is plain, and Markdown would take `<uuid>` for HTML.
fn escaped(help: &str) -> String {
    let escape = |(index, part): (usize, &str)| match index % 2 {
        0 => part.replace('<', "\\<").replace('*', "\\*"),
        _ => part.to_owned(),
    };
    help.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`").replace('\n', " ")
}

fn argument_row(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let mut help: Vec<String> = argument.get_help().map(ToString::to_string).into_iter().collect();
    if argument.get_action().takes_values() {
        let choices: Vec<String> = argument.get_possible_values().iter().map(|value| value.get_name().into()).collect();
        if !choices.is_empty() {
            help.push(format!("One of {}", choices.join(", ")));
        }
        help.extend(argument.get_default_values().iter().map(|value| format!("[default: {}]", value.display())));
    }
    format!("| `{short}{argument}` | {} |\n", escaped(&help.join(" ")))
}

fn argument_table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let mut arguments: Vec<&Arg> = arguments.collect();
    arguments.sort_by_key(|argument| !argument.is_positional());
    let rows: String = arguments.into_iter().map(argument_row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn command_sections(command: &Command) -> String {
    if command.has_subcommands() {
        return command
            .get_subcommands()
            .filter(|command| command.get_name() != "help")
            .map(command_sections)
            .collect();
    }
    let name = command.get_bin_name().unwrap();
    let positionals: String = command.get_positionals().map(|argument| format!(" {argument}")).collect();
    let about = command.get_about().unwrap().to_string();
    let own = command.get_arguments().filter(|argument| !argument.is_global_set() && argument.get_id() != "help");
    format!("\n### {}\n\n{}.\n{}", escaped(&format!("{name}{positionals}")), escaped(&about), argument_table(own))
}

#[test]
fn the_command_reference_is_what_help_says() {
    let mut program = public_commands();
    program.build();
    let reference = format!(
        "# Commands\n\nThis page is made from the program's `--help` texts by `make docs`.\n\n\
         ## Options\n\nAll but `--version` go before or after a command's name.\n{}\n## Commands\n{}",
        argument_table(program.get_arguments()),
        command_sections(&program)
    );
    let page = project("docs/commands.md");
    if std::env::var_os("NOVANODE_REWRITE_DOCS").is_some() {
        fs::write(&page, &reference).unwrap();
    }
    let committed = fs::read_to_string(page).unwrap();
    let difference = diffy::create_patch(&committed, &reference).to_string();
    assert!(committed == reference, "docs/commands.md is out of date; run `make docs`\n{difference}");
}

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// The words after `novanode`, wherever a line of shell runs it.
fn invocations(line: &str) -> Vec<Vec<&str>> {
    let is_prefix = |word: &&str| ["sudo", "$", "-", "exec", "if", "until"].contains(word) || word.contains('=');
    let code = line.split('#').next().unwrap_or_default();
    code.split(['|', ';', '&', '(', ')', '>'])
        .filter_map(|command| {
            let mut words = command.split_whitespace().skip_while(is_prefix);
            words.next().filter(|program| program.rsplit('/').next() == Some("novanode")).map(|_| words.collect())
        })
        .collect()
}

/// The first word that the program would not know.
fn unknown_word<'a>(program: &Command, words: &[&'a str]) -> Option<&'a str> {
    let mut command = program;
    let mut words = words.iter().map(|word| word.trim_matches(['[', ']', '"', '\'', ',']));
    while let Some(word) = words.next() {
        if let Some(flag) = word.strip_prefix('-').filter(|flag| !flag.is_empty()) {
            let is_named = |argument: &&Arg| match flag.strip_prefix('-') {
                Some(long) => argument.get_long() == long.split('=').next(),
                None => argument.get_short() == flag.chars().next(),
            };
            match command.get_arguments().find(is_named) {
                Some(argument) if argument.get_action().takes_values() && !flag.contains('=') => _ = words.next(),
                Some(_) => {}
                None => return Some(word),
            }
        } else if command.has_subcommands() && word.starts_with(char::is_lowercase) {
            match command.find_subcommand(word) {
                Some(inner) => command = inner,
                None => return Some(word),
            }
        }
    }
    None
}

/// What a page shows as commands: lines of its code blocks, and code within its text.
fn code_in(page: &str, program: &Command) -> Vec<String> {
    let mut code = Vec::new();
    for (index, part) in page.split("```").enumerate() {
        if index % 2 == 1 {
            code.extend(part.replace("\\\n", " ").lines().map(String::from));
            continue;
        }
        for span in part.split('`').skip(1).step_by(2) {
            // Text often leaves out the program's name. `install` alone would be that of coreutils.
            let first = span.split(' ').next().filter(|&word| word != "install");
            let is_ours = first.is_some_and(|word| program.find_subcommand(word).is_some());
            code.push(if is_ours { format!("novanode {span}") } else { span.to_owned() });
        }
    }
    code
}

fn whole_program() -> Command {
    let mut program = Cli::command();
    program.build();
    program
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

#[test]
fn every_command_and_flag_in_the_docs_exists() {
    let program = whole_program();
    let mut faults = Vec::new();
    for page in [vec![project("README.md")], files_in("docs", "md"), files_in("packaging/man", "md")].concat() {
        for line in code_in(&fs::read_to_string(&page).unwrap(), &program) {
            for word in invocations(&line).iter().filter_map(|words| unknown_word(&program, words)) {
                faults.push(format!("{}: no {word:?}, in {line:?}", page.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The keys that the config has. A serialised config shows every field, set or not, so two samples reach them all.
fn config_keys() -> BTreeSet<String> {
    let samples = [
        "{volumes: {NAME: {tag: a, binds: {NAME: /a}}}, cloud-config: {credentials: {openrc: /a}}}",
        "{volumes: {NAME: {id: 17c1e9a2-4b6d-4f38-a}}, cloud-config: {credentials: {clouds-yaml: /a}}}",
    ];

    let mut keys = BTreeSet::new();
    for sample in samples {
        let document = yaml::parse("sample", sample.as_bytes()).unwrap();
        let config = Config::from_document(Some(&document)).unwrap();
        collect_keys(&serde_json::to_value(config).unwrap(), &mut keys);
    }

    keys.remove("NAME");
    keys
}

/// Adds the keys of `value`, at any depth.
fn collect_keys(value: &serde_json::Value, keys: &mut BTreeSet<String>) {
    let Some(map) = value.as_object() else { return };

    for (key, inner) in map {
        keys.insert(key.clone());
        collect_keys(inner, keys);
    }
}

/// The keys that have a row in the tables from which novanode.yaml(5) is made.
fn documented_keys() -> BTreeSet<String> {
    let pages =
        ["docs/config.md", "docs/cloud-conf.md"].map(|page| fs::read_to_string(project(page)).unwrap()).concat();
    let rows =
        pages.split("\n| Key |").skip(1).flat_map(|table| table.lines().skip(2).take_while(|row| !row.is_empty()));
    let names = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    names.flat_map(|name| name.split('.')).filter(|&key| key != "NAME").map(String::from).collect()
}

#[test]
fn the_documented_config_keys_are_the_real_ones() {
    assert_eq!(documented_keys(), config_keys());
}
