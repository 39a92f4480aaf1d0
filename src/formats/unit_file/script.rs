//! Reads the command line inside `sh -c SCRIPT`, which is how Magnum and many people start a kubelet.
//!
//! The script is not run. It is read from top to bottom whatever its conditions, which is enough to find a flag. What
//! only the shell can work out becomes `UNKNOWN`: `$(command)`, a variable that nothing has set, or one whose value
//! depends on a condition.

use super::{Environment, UNKNOWN, check_total_size};
use crate::config::CloudConfig;
use crate::formats::shell::{self, End, Part, Word};
use anyhow::Result;
use std::path::Path;

const SHELLS: [&str; 4] = ["sh", "bash", "dash", "ash"];

/// Words that may stand before a command, or before an assignment.
const PREFIXES: [&str; 6] = ["then", "else", "do", "{", "export", "local"];
const BLOCK_STARTS: [&str; 5] = ["if", "case", "while", "until", "for"];
const BLOCK_ENDS: [&str; 3] = ["fi", "esac", "done"];

/// The script that a command hands to a shell, and the arguments after it. None for any other command.
pub fn split(command: &[String]) -> Option<(&str, &[String])> {
    let is_one_of = |word: &str, programs: &[&str]| programs.iter().any(|program| Path::new(word).ends_with(program));
    let shell_at = command.iter().position(|word| is_one_of(word, &SHELLS))?;

    // Further along, a bare `ash` may well be a node's name.
    if shell_at > 0 && !command[shell_at].starts_with('/') && !is_one_of(&command[0], &["env"]) {
        return None;
    }

    // With systemd's prefix `@`, the word after the program is the name that it runs under.
    let has_own_name = shell_at == 0 && command[0].trim_start_matches(['-', '+', '!', ':']).starts_with('@');

    let mut rest = command.get(shell_at + 1 + usize::from(has_own_name)..)?;
    while let [option, next, arguments @ ..] = rest
        && option.starts_with('-')
    {
        if !option.starts_with("--") && option.contains('c') {
            let (script, arguments) = if next == "--" { arguments.split_first()? } else { (next, arguments) };
            return Some((script, arguments));
        }
        // `-o` takes a value, as in `-eo pipefail`.
        rest = if option.ends_with('o') { arguments } else { &rest[1..] };
    }
    None
}

/// The variables for systemd to fill into a script, which could hand a secret on under any name.
pub fn without_secrets(environment: &Environment) -> Environment {
    let mut masked = environment.clone();
    for (name, value) in &mut masked {
        if CloudConfig::is_secret(name) {
            *value = UNKNOWN.into();
        }
    }
    masked
}

/// The words of the commands that the script ends in with `exec` and a flag, or else of all its commands.
///
/// A script that no shell could parse has none.
pub fn words(script: &str, environment: &Environment) -> Result<Vec<String>> {
    // The parser refuses here-documents and here-strings. To read them as commands and arguments does no harm here.
    let script = script.replace("<<<", "<").replace("<<", "<");

    let mut reader = Reader { variables: environment.clone(), ..Reader::default() };
    let mut executed = Vec::new();
    let mut all = Vec::new();

    for command in shell::commands(&script).unwrap_or_default() {
        let words = reader.follow(&command.words)?;
        reader.follows_a_condition = command.end == End::Condition;

        if is_exec_of_the_service(&words) {
            executed.extend(words.clone());
        }
        all.extend(words);
    }

    Ok(if executed.is_empty() { all } else { executed })
}

/// `exec 2>&1` only redirects, and `exec sleep infinity` is a way to give up.
fn is_exec_of_the_service(words: &[String]) -> bool {
    let [first, program, arguments @ ..] = words else { return false };

    first == "exec" && !program.contains(UNKNOWN) && arguments.iter().any(|word| word.starts_with("--"))
}

/// What the commands so far have left behind.
#[derive(Default)]
struct Reader {
    variables: Environment,
    /// Whether the script has sourced a file, which may have set any variable.
    has_read_a_file: bool,
    /// Whether the last command ended in `&&` or `||`.
    follows_a_condition: bool,
    /// How many blocks, such as `if`, have begun and not ended.
    open_blocks: usize,
    bytes_filled: u64,
}

impl Reader {
    /// Applies a command's assignments, and returns the rest of its words.
    fn follow(&mut self, command: &[Word]) -> Result<Vec<String>> {
        let mut words = Vec::new();

        for word in command {
            let is_at_start = words.is_empty();
            if is_at_start && word.bare().is_some_and(|text| PREFIXES.contains(&text)) {
                continue;
            }

            if is_at_start && let Some(assignment) = word.assignment() {
                let value = assignment.start_of_value.to_owned() + &self.expand(assignment.rest_of_value)?;
                self.assign(assignment.name, value);
            } else if matches!(word.parts[..], [Part::Variable { .. }]) {
                // Outside quotes, the shell splits a variable into words.
                words.extend(self.expand(&word.parts)?.split_ascii_whitespace().map(String::from));
            } else {
                words.push(self.expand(&word.parts)?);
            }
        }

        self.note_effects(&words);
        Ok(words)
    }

    /// An assignment that may or may not happen leaves the value unknown, unless it only adds to it.
    fn assign(&mut self, name: &str, value: String) {
        let is_conditional = self.follows_a_condition || self.open_blocks > 0;
        let replaces_another = self.variables.get(name).is_some_and(|earlier| !value.contains(earlier.as_str()));

        let value = if is_conditional && replaces_another { UNKNOWN.into() } else { value };
        self.variables.insert(name.into(), value);
    }

    /// Notes what a command does to the blocks and the variables, other than by an assignment.
    fn note_effects(&mut self, words: &[String]) {
        let Some(first) = words.first().map(String::as_str) else { return };

        if BLOCK_STARTS.contains(&first) {
            self.open_blocks += 1;
        } else if BLOCK_ENDS.contains(&first) {
            self.open_blocks = self.open_blocks.saturating_sub(1);
        }

        if words.iter().take(2).any(|word| word == "read") {
            for name in words {
                self.variables.remove(name);
            }
        }

        // Flags and paths are kept, since to miss a wrong provider ID or a root directory would be worse. Any other
        // value is most likely a default that the file replaces.
        if [".", "source", "eval"].contains(&first) {
            self.has_read_a_file = true;
            self.variables.retain(|_, value| value.trim_start().starts_with(['-', '/']));
        }
    }

    fn expand(&mut self, parts: &[Part]) -> Result<String> {
        let mut text = String::new();

        for part in parts {
            match part {
                Part::Bare(more) | Part::Quoted(more) => text += more,
                Part::Variable { name, fallback } => text += &self.value_of(name, fallback.as_ref())?,
                Part::Unknown(_) => text += UNKNOWN,
            }
        }

        Ok(text)
    }

    /// The value of `$NAME`, or of `${NAME:-fallback}`.
    fn value_of(&mut self, name: &str, fallback: Option<&Word>) -> Result<String> {
        // No flag that we look for is a secret, and `doctor` shows the command line.
        if CloudConfig::is_secret(name) {
            return Ok(UNKNOWN.into());
        }

        let value = self.variables.get(name).cloned();
        if let Some(fallback) = fallback
            && value.as_ref().is_none_or(String::is_empty)
        {
            return if self.has_read_a_file { Ok(UNKNOWN.into()) } else { self.expand(&fallback.parts) };
        }

        let value = value.unwrap_or_else(|| UNKNOWN.into());
        self.bytes_filled += value.len() as u64;
        check_total_size(self.bytes_filled)?;
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    fn environment() -> Environment {
        [("ARGS", "--a=1  --b 2"), ("DIR", "/my data"), ("EMPTY", ""), ("JOIN_TOKEN", "hunter2")]
            .map(|(name, value)| (name.into(), value.into()))
            .into()
    }

    #[test]
    fn the_words_are_those_that_a_shell_passes_on() {
        for script in [
            "exec SHOW $ARGS $EMPTY --dir=\"$DIR\" '$ARGS' \"$ARGS\"",
            "ARGS=\"$ARGS --c\"; exec SHOW ${ARGS} # --d",
            "export ID=7 && exec SHOW --id=$ID ${NONE:-fallback} ${EMPTY:-x}y",
            "echo -c >/dev/null; if true; then exec SHOW --a\\ b; fi",
        ] {
            let script = script.replace("SHOW", r"printf '%s\n'");
            let shell = Command::new("sh").args(["-c", &script]).envs(environment()).output().unwrap();

            let theirs: Vec<&str> = str::from_utf8(&shell.stdout).unwrap().lines().collect();
            assert_eq!(words(&script, &environment()).unwrap()[3..], theirs, "{script}");
        }
    }

    #[test]
    fn a_flag_is_found_whatever_comes_before_it() {
        for script in [
            "read IP <<< 1; k --id=7",
            "cat >/file <<END\ntext\nEND\nk --id=7",
            "if false; then exec sleep infinity; fi; k --id=7",
            "ID=1; if true; then :; fi; ID=7; exec k --id=$ID",
            "FLAGS=--id=7; true && FLAGS=\"$FLAGS --v=2\"; . /etc/profile; exec k $FLAGS",
        ] {
            assert!(words(script, &environment()).unwrap().contains(&"--id=7".into()), "{script}");
        }
    }

    #[test]
    fn only_a_shells_own_option_brings_a_script() {
        for (command, script) in [
            ("/bin/bash --norc -eo pipefail -xc SCRIPT name", Some("SCRIPT")),
            ("/usr/bin/nsenter -t 1 /bin/sh -c SCRIPT", Some("SCRIPT")),
            ("/bin/bash -c -- SCRIPT", Some("SCRIPT")),
            ("-@/bin/bash kubelet -c SCRIPT", Some("SCRIPT")),
            ("/bin/bash /opt/start-k3s -c config.yaml", None),
            ("/bin/k3s agent --node-name ash -c config.yaml", None),
        ] {
            let words: Vec<String> = command.split(' ').map(String::from).collect();
            assert_eq!(split(&words).map(|(script, _)| script), script, "{command}");
        }
    }

    #[test]
    fn what_only_the_shell_knows_is_marked_and_so_is_a_secret() {
        for script in [
            "exec k --id=x$(cat /id --other)",
            "ID=`cat /id`; exec k --id=x$ID",
            ". /vars; exec k --id=x$ID",
            ". /vars; exec k --id=x${ID:-none}",
            "exec k --id=x$JOIN_TOKEN",
            "ID=$(cat /id) || ID=none; exec k --id=x$ID",
            "ID=$(cat /id); if [ -z \"$ID\" ]; then ID=none; fi; exec k --id=x$ID",
            "if true; then ID=one; else ID=other; fi; exec k --id=x$ID",
            "ID=none; read -r ID </id; exec k --id=x$ID",
            "ID=none; . /vars; exec k --id=x$ID",
        ] {
            assert_eq!(words(script, &environment()).unwrap(), ["exec", "k", &format!("--id=x{UNKNOWN}")], "{script}");
        }
    }
}
