//! Works out from a service's files what systemd would run.
//!
//! systemd itself is not asked, so this also works under `--root`, and before systemd has reloaded.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod locate;
mod script;
mod syntax;

use crate::formats::env_file;
use crate::sys::file_set::FileSet;
use crate::sys::{FILE_LIMIT, Host};
use crate::text::{joined, size};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use syntax::{Escapes, logical_lines, split_words};

/// The name of our drop-in for other people's units. It sorts after `override.conf`.
pub const DROP_IN: &str = "zz-novanode.conf";

/// What stands in a command line for text that is not known until the service starts.
pub const UNKNOWN: &str = "$(unknown)";

/// The variables of a service, by name.
pub type Environment = BTreeMap<String, String>;

/// A mount unit, from its unit file and all its drop-ins.
pub struct MountUnit {
    /// Its own file.
    pub file: PathBuf,
    /// Its `What=`.
    pub source: String,
    /// Its `Options=`.
    pub options: String,
}

impl MountUnit {
    /// None if it is not installed, or is masked.
    pub fn load(host: &Host, unit: &str) -> Result<Option<Self>> {
        let Some(file) = locate::main_file(host, unit) else { return Ok(None) };
        if host.resolve(&file) == Path::new("/dev/null") {
            return Ok(None);
        }

        let mut source = None;
        let mut options = String::new();
        let mut file_set = FileSet::new(host);
        for path in [&file].into_iter().chain(&locate::drop_ins(host, unit)?) {
            for line in logical_lines(&file_set.read_text(path)?) {
                let Some((key, value)) = line.split_once('=') else { continue };
                match key.trim() {
                    "What" => source = Some(value.trim().replace("%%", "%")),
                    "Options" => options = value.trim().replace("%%", "%"),
                    _ => {}
                }
            }
        }
        Ok(source.map(|source| Self { file, source, options }))
    }
}

/// The settings that make a service's command line, from its unit file and all its drop-ins.
#[derive(Clone, Debug, Default)]
pub struct Service {
    /// The drop-ins, in the order in which they apply.
    pub drop_ins: Vec<PathBuf>,
    /// The words of the last `ExecStart=`, with the variables still in them.
    pub exec_start: Vec<String>,
    /// The unit file or drop-in with that `ExecStart=`.
    pub exec_start_file: PathBuf,
    /// The path or pattern of each `EnvironmentFile=`.
    pub environment_files: Vec<String>,
    /// The variables from `Environment=`.
    environment: Environment,
    /// The values from `Environment=` that hold a `%` specifier, which only systemd can expand.
    opaque_values: Vec<String>,
    /// The environment files without which systemd does not start the service.
    required_files: Vec<String>,
    /// Whether one of those is not there yet. Flatcar's metadata file, for one, is written just before the start.
    awaits_variables: bool,
}

impl Service {
    /// Whether the unit has a file. A masked one has.
    pub fn is_installed(host: &Host, unit: &str) -> bool {
        locate::main_file(host, unit).is_some()
    }

    /// Reads the unit and its drop-ins. None if it is not installed. A masked one has no command.
    pub fn load(host: &Host, unit: &str) -> Result<Option<Self>> {
        let Some(main_file) = locate::main_file(host, unit) else { return Ok(None) };
        let drop_ins = locate::drop_ins(host, unit)?;
        let mut service = Self::default();

        let is_masked = host.resolve(&main_file) == Path::new("/dev/null");
        if !is_masked {
            let mut file_set = FileSet::new(host);
            for path in [&main_file].into_iter().chain(&drop_ins) {
                service.apply(unit, path, &file_set.read_text(path)?);
            }
        }

        service.awaits_variables = service.required_files.iter().any(|path| !path.contains('*') && !host.exists(path));
        service.drop_ins = drop_ins;
        Ok(Some(service))
    }

    /// Whether a variable's value holds a specifier that only systemd can expand, so that we cannot copy it.
    pub fn is_opaque(&self, value: &str) -> bool {
        self.opaque_values.iter().any(|opaque| opaque == value)
    }

    /// The service's variables, with its environment files as they are.
    pub fn environment(&self, host: &Host) -> Result<Environment> {
        self.environment_with(host, "", "")
    }

    /// The service's variables, as they would be if the environment file at `path` held `text`.
    pub fn environment_with(&self, host: &Host, path: &str, text: &str) -> Result<Environment> {
        let mut environment = self.environment.clone();
        let mut file_set = FileSet::new(host);

        for pattern in &self.environment_files {
            if pattern == path {
                environment.extend(env_file::parse(text));
                continue;
            }
            for file in locate::expand_glob(host, pattern)? {
                environment.extend(env_file::parse(&file_set.read_text(file)?));
            }
        }

        self.checked_command(&environment)?;
        Ok(environment)
    }

    /// The command line, with the variables filled in. For `sh -c SCRIPT` it is the command line in the script.
    pub fn command(&self, environment: &Environment) -> Vec<String> {
        // Only a command that is too large fails, and then there was no environment to be had either.
        self.checked_command(environment).unwrap_or_default()
    }

    /// Whether the command is a script for a shell.
    pub fn runs_a_script(&self) -> bool {
        script::split(&self.exec_start).is_some()
    }

    /// Whether the words of a variable get to the program as systemd has them. A script may set any variable again, so
    /// there they must be among the arguments that it hands on.
    pub fn hands_on(&self, variable: &str) -> bool {
        let Some((script, arguments)) = script::split(&self.exec_start) else { return true };

        // The first argument is the script's own name.
        let is_an_argument = arguments.iter().skip(1).any(|word| word.strip_prefix('$') == Some(variable));
        is_an_argument && ["$@", "${@}", "$*"].iter().any(|all_arguments| script.contains(all_arguments))
    }

    /// Fails if the command would be huge. A long variable that is named many times would fill the memory.
    fn checked_command(&self, environment: &Environment) -> Result<Vec<String>> {
        self.check_expanded_size(environment)?;
        let command = if self.runs_a_script() {
            self.command_from_systemd(&script::without_secrets(environment))
        } else {
            self.command_from_systemd(environment)
        };

        match script::split(&command) {
            Some((script, arguments)) => Ok([&script::words(script, environment)?, arguments].concat()),
            None => Ok(command),
        }
    }

    /// The words that systemd would run.
    ///
    /// `$NAME` as a word of its own becomes any number of words. `${NAME}` is replaced within one word.
    fn command_from_systemd(&self, environment: &Environment) -> Vec<String> {
        let if_unset = if self.awaits_variables { UNKNOWN } else { "" };
        let mut command = Vec::new();

        for word in &self.exec_start {
            match word.strip_prefix('$') {
                Some(name) if !name.starts_with(['{', '$']) => {
                    let value = environment.get(name).map_or(if_unset, String::as_str);
                    command.extend(split_words(value, Escapes::Literal));
                }
                // `$$` stands for one `$`, and starts no variable.
                _ => command.push(joined(word.split("$$").map(|text| fill_braced(text, environment, if_unset)), "$")),
            }
        }

        command
    }

    /// Applies the `[Service]` section of one file.
    fn apply(&mut self, unit: &str, file: &Path, text: &str) {
        // Our own drop-in has two lines for each volume before that section. No line goes on past an empty one.
        let before_the_section = &text[..text.find("[Service]").unwrap_or(text.len())];
        let start = before_the_section.rfind("\n\n").unwrap_or(0);
        let mut is_in_service_section = false;

        for line in logical_lines(&text[start..]) {
            if line.starts_with('[') {
                is_in_service_section = line.trim_end() == "[Service]";
            }
            if is_in_service_section && let Some((key, value)) = line.split_once('=') {
                self.apply_setting(unit, file, key.trim(), value.trim());
            }
        }
    }

    /// Applies one line. An empty value resets a list.
    fn apply_setting(&mut self, unit: &str, file: &Path, key: &str, value: &str) {
        match (key, value) {
            ("ExecStart", _) => {
                self.exec_start = split_words(value, Escapes::C);
                self.exec_start_file = file.to_owned();
            }
            ("EnvironmentFile", "") => {
                self.environment_files.clear();
                self.required_files.clear();
            }
            ("EnvironmentFile", _) => {
                let path = syntax::fill_name_specifiers(value.trim_start_matches('-'), unit);
                // A leading `-` says that the file may be missing.
                if !value.starts_with('-') {
                    self.required_files.push(path.clone());
                }
                self.environment_files.push(path);
            }
            ("Environment", "") => self.environment.clear(),
            ("Environment", _) => {
                for assignment in split_words(value, Escapes::C) {
                    self.set_variable(&assignment);
                }
            }
            _ => {}
        }
    }

    /// Applies one `NAME=value` of `Environment=`, in which `%%` stands for a percent sign.
    fn set_variable(&mut self, assignment: &str) {
        let Some((name, written)) = assignment.split_once('=') else { return };
        let value = written.replace("%%", "%");

        let has_specifier = written.replace("%%", "").contains('%');
        if has_specifier {
            self.opaque_values.push(value.clone());
        }
        self.environment.insert(name.into(), value);
    }

    /// Fails if the variables that systemd fills in come to too much.
    fn check_expanded_size(&self, environment: &Environment) -> Result<()> {
        let mut total = 0;

        for word in &self.exec_start {
            if let Some(name) = word.strip_prefix('$') {
                total += value_of(environment, name).len() as u64;
            }
            for part in word.split("${").skip(1) {
                if let Some((name, _)) = part.split_once('}') {
                    total += value_of(environment, name).len() as u64;
                }
            }
        }

        check_total_size(total)
    }
}

/// Fails if the variables in a command come to too many bytes.
fn check_total_size(total: u64) -> Result<()> {
    if total > FILE_LIMIT {
        bail!("the variables in a service's ExecStart come to more than {}", size(FILE_LIMIT));
    }
    Ok(())
}

/// The value of a variable, which is empty if it is not set.
fn value_of<'a>(environment: &'a Environment, name: &str) -> &'a str {
    environment.get(name).map_or("", String::as_str)
}

/// Replaces each `${NAME}` in a word. systemd leaves `${NAME:-fallback}` as it is, and a `${` that is never closed.
fn fill_braced(word: &str, environment: &Environment, if_unset: &str) -> String {
    let mut parts = word.split("${");
    let mut filled = parts.next().unwrap_or_default().to_owned();

    for part in parts {
        if let Some((name, rest)) = part.split_once('}')
            && !name.contains(':')
        {
            filled += environment.get(name).map_or(if_unset, String::as_str);
            filled += rest;
        } else {
            filled += "${";
            filled += part;
        }
    }

    filled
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
