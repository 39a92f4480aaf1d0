//! Works out from a service's files what systemd would run, so that it also works under `--root`.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use crate::formats::env_file;
use crate::sys::FILE_LIMIT;
use crate::sys::Host;
use crate::sys::file_set::FileSet;
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// systemd.unit(5), highest priority first.
const UNIT_DIRS: [&str; 13] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/run/systemd/generator.late",
];

/// Our drop-in for other people's units. It sorts after `override.conf`.
pub const DROP_IN: &str = "zz-novanode.conf";

pub type Environment = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub struct Service {
    pub drop_ins: Vec<PathBuf>,
    pub exec_start: Vec<String>,
    pub environment_files: Vec<String>,
    environment: Environment,
    /// Values of `Environment=` with a `%` specifier, which only systemd can expand.
    opaque_values: Vec<String>,
}

impl Service {
    pub fn is_installed(host: &Host, unit: &str) -> bool {
        main_file(host, unit).is_some()
    }

    /// None if it is not installed. A masked one has no command.
    pub fn load(host: &Host, unit: &str) -> Result<Option<Self>> {
        let Some(main) = main_file(host, unit) else { return Ok(None) };
        let mut drop_ins = BTreeMap::new();
        let prefixes = unit.rmatch_indices('-').map(|(at, _)| format!("{}-.service", &unit[..at]));
        for name in [unit.to_owned()].into_iter().chain(prefixes).chain(["service".into()]) {
            for dir in UNIT_DIRS.map(|dir| Path::new(dir).join(format!("{name}.d"))) {
                for file in
                    host.list(&dir)?.into_iter().filter(|file| file.ends_with(".conf") && !file.starts_with('.'))
                {
                    drop_ins.entry(file.clone()).or_insert_with(|| dir.join(file));
                }
            }
        }
        let mut service = Self { drop_ins: drop_ins.into_values().collect(), ..Self::default() };
        if host.resolve(&main) != Path::new("/dev/null") {
            let mut files = FileSet::new(host);
            for path in [main].into_iter().chain(service.drop_ins.clone()) {
                service.apply(unit, &files.read_text(&path)?);
            }
        }
        Ok(Some(service))
    }

    fn apply(&mut self, unit: &str, text: &str) {
        let mut in_service = false;
        for line in logical_lines(text) {
            if line.starts_with('[') {
                in_service = line.trim_end() == "[Service]";
            }
            let Some((key, value)) = line.split_once('=').filter(|_| in_service) else { continue };
            match (key.trim(), value.trim()) {
                ("ExecStart", value) => self.exec_start = split_words(value, Escapes::C),
                ("EnvironmentFile", "") => self.environment_files.clear(),
                ("EnvironmentFile", path) => {
                    self.environment_files.push(with_names(path.trim_start_matches('-'), unit))
                }
                ("Environment", "") => self.environment.clear(),
                ("Environment", assignments) => {
                    for word in split_words(assignments, Escapes::C) {
                        let Some((name, raw)) = word.split_once('=') else { continue };
                        let value = raw.replace("%%", "%");
                        if raw.replace("%%", "").contains('%') {
                            self.opaque_values.push(value.clone());
                        }
                        self.environment.insert(name.into(), value);
                    }
                }
                _ => {}
            }
        }
    }

    pub fn is_opaque(&self, value: &str) -> bool {
        self.opaque_values.iter().any(|opaque| opaque == value)
    }

    /// The service's variables, were the file at `path` to hold `text`.
    pub fn environment_with(&self, host: &Host, path: &str, text: &str) -> Result<Environment> {
        let (mut environment, mut files) = (self.environment.clone(), FileSet::new(host));
        for pattern in &self.environment_files {
            if pattern == path {
                environment.extend(env_file::parse(text));
                continue;
            }
            for file in expand_glob(host, pattern)? {
                environment.extend(env_file::parse(&files.read_text(file)?));
            }
        }
        self.check_expansion(&environment)?;
        Ok(environment)
    }

    /// A long variable that is named many times would fill the memory.
    fn check_expansion(&self, environment: &Environment) -> Result<()> {
        let names = self.exec_start.iter().flat_map(|word| {
            let braced = word.split("${").skip(1).filter_map(|part| Some(part.split_once('}')?.0));
            braced.chain(word.strip_prefix('$'))
        });
        if names.filter_map(|name| environment.get(name)).map(|value| value.len() as u64).sum::<u64>() > FILE_LIMIT {
            bail!("the variables in a service's ExecStart come to more than {}", crate::text::size(FILE_LIMIT));
        }
        Ok(())
    }

    /// `$NAME` as a word of its own becomes any number of words; `${NAME}` is replaced within one.
    pub fn command(&self, environment: &Environment) -> Vec<String> {
        let value = |name: &str| environment.get(name).map_or("", String::as_str);
        let expand = |word: &String| match word.strip_prefix('$').filter(|name| !name.starts_with(['{', '$'])) {
            Some(name) => split_words(value(name), Escapes::Literal),
            None => {
                let mut parts = word.split("${");
                let start = parts.next().unwrap_or_default().to_owned();
                let fill = |part: &str| {
                    part.split_once('}').map_or(format!("${{{part}"), |(name, rest)| value(name).to_owned() + rest)
                };
                vec![start + &parts.map(fill).collect::<String>()]
            }
        };
        self.exec_start.iter().flat_map(expand).collect()
    }
}

fn main_file(host: &Host, unit: &str) -> Option<PathBuf> {
    UNIT_DIRS.iter().map(|dir| Path::new(dir).join(unit)).find(|path| host.entry(path).symlink_metadata().is_ok())
}

/// The words of the script in `sh -c SCRIPT`, and any other command as it is.
pub fn without_shell(command: Vec<String>) -> Vec<String> {
    let is_shell = |path: &str| ["sh", "bash", "dash"].iter().any(|shell| Path::new(path).ends_with(shell));
    match &command[..] {
        [shell, .., option, script] if is_shell(shell) && option.starts_with('-') && option.ends_with('c') => {
            split_words(script, Escapes::Literal)
        }
        _ => command,
    }
}

/// Fills in the specifiers for the unit's own name. k3s and RKE2 read `/etc/default/%N`.
fn with_names(path: &str, unit: &str) -> String {
    let name = unit.trim_end_matches(".service");
    let (prefix, instance) = name.split_once('@').unwrap_or((name, ""));
    let fill = |part: &str| part.replace("%n", unit).replace("%N", name).replace("%p", prefix).replace("%i", instance);
    path.split("%%").map(fill).collect::<Vec<_>>().join("%")
}

/// Understands one `*` in the file name, which is how env directories are written.
fn expand_glob(host: &Host, pattern: &str) -> Result<Vec<String>> {
    let (dir, name) = pattern.rsplit_once('/').unwrap_or_default();
    let Some((start, end)) = name.split_once('*') else { return Ok(vec![pattern.into()]) };
    let fits =
        |name: &String| !name.starts_with('.') && name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
    Ok(host.list(dir)?.into_iter().filter(fits).map(|name| format!("{dir}/{name}")).collect())
}

fn logical_lines(text: &str) -> Vec<String> {
    let mut lines = vec![String::new()];
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let Some(current) = lines.last_mut() else { break };
        let line = if current.is_empty() { line.trim_start() } else { line };
        if line.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 {
            *current += &line[..line.len() - 1];
            current.push(' ');
        } else {
            *current += line;
            lines.push(String::new());
        }
    }
    lines
}

#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    C,
    Literal,
}

fn split_words(text: &str, escapes: Escapes) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => word.get_or_insert_default().extend(match chars.next() {
                Some(escaped) if escapes == Escapes::C => unescape(escaped, &mut chars),
                escaped => escaped,
            }),
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && c.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

fn unescape(first: char, rest: &mut std::str::Chars) -> Option<char> {
    let mut number = |start: &str, digits: usize, radix: u32| {
        let text: String = start.chars().chain(rest.by_ref().take(digits)).collect();
        char::from_u32(u32::from_str_radix(&text, radix).ok()?)
    };
    match first {
        'n' => Some('\n'),
        't' => Some('\t'),
        'r' => Some('\r'),
        's' => Some(' '),
        'x' => number("", 2, 16),
        'u' => number("", 4, 16),
        '0'..='3' => number(&first.to_string(), 2, 8),
        other => Some(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::host_with;

    #[test]
    fn drop_ins_and_environment_files_apply_in_systemds_order() {
        let (_dir, host) = host_with(&[
            ("/usr/lib/systemd/system/a.service", "[Service]\nExecStart=/bin/old\nEnvironment=A=unit B=unit"),
            ("/usr/lib/systemd/system/a.service.d/10.conf", "[Service]\nEnvironment=B=shadowed"),
            (
                "/etc/systemd/system/a.service.d/10.conf",
                "[Service]\nEnvironmentFile=-/etc/a.d/*.env\nEnvironment=\"C=x\\x20'y z'\"",
            ),
            (
                "/usr/lib/systemd/system/a.service.d/20.conf",
                "[Service]\nExecStart=\nExecStart=/bin/new $A \\\n# note\n -b=${B} $C $UNSET",
            ),
            ("/etc/a.d/1.env", "A=one two"),
        ]);
        let service = Service::load(&host, "a.service").unwrap().unwrap();
        let environment = service.environment_with(&host, "", "").unwrap();
        assert_eq!(service.command(&environment), ["/bin/new", "one", "two", "-b=unit", "x", "y z"]);
    }
}
