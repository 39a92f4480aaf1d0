//! Works out what each simple command, such as `export` or `unset`, does to the variables.

use super::{LONGEST_VALUE, NOT_UNDERSTOOD, Runs, TOO_LONG};
use crate::formats::shell::{COMPUTED, Part, Word};
use std::collections::BTreeMap;

/// Commands that set no variable.
const HARMLESS: [&str; 10] = ["echo", "printf", "set", "alias", "stty", "umask", "true", ":", "[", "test"];

// Why the whole file cannot be read.
const SOURCES_A_FILE: &str = "this line sources another file, which novanode does not follow\n\
    write the settings out in one file";
const EVALUATES: &str = "this line uses eval, and novanode reads this file without running it\n\
    write the settings out";
const RUNS_A_COMMAND: &str = "novanode cannot follow this line, which a shell would run as a command\n\
    if it is a setting, write it as export OS_NAME='value', with the quotes and with no space around the =";

// Why a value cannot be known. Each follows the variable's name in a message.
const PROMPTED: &str = "is asked for at a prompt, so the file does not hold it";
const UNDEFINED: &str = "uses a $variable that the file does not set; if the $ belongs to the value, use single quotes";
const CONDITIONAL: &str = "depends on a condition that novanode cannot decide; set it on a line of its own";

/// Whether a shell that ran the file would find the value that we could not, for this reason.
pub fn is_known_to_a_shell(why: &str) -> bool {
    [PROMPTED, UNDEFINED, CONDITIONAL, COMPUTED].contains(&why)
}

/// The text of a value, or why it cannot be known.
type Value = Result<String, &'static str>;

/// A variable that the file sets.
pub struct Variable {
    /// Its text, or why only a shell could know that.
    pub value: Value,
    /// The line that set it last.
    pub line: usize,
}

/// What to make of a variable that the file has not set.
#[derive(Clone, Copy)]
enum IfUnset {
    /// It is empty. A test is written for just this case.
    Empty,
    /// The value is unknown. In a password, the `$` probably belongs to the text.
    Unknown,
}

/// The variables as the commands so far have left them.
#[derive(Default)]
pub struct Variables {
    by_name: BTreeMap<String, Variable>,
    /// The line of the current command.
    line: usize,
    /// Whether an `exit` or `return` has surely run.
    has_ended: bool,
    /// Whether an `exit` or `return` has perhaps run.
    may_have_ended: bool,
}

impl Variables {
    /// Every variable, by name.
    pub fn into_map(self) -> BTreeMap<String, Variable> {
        self.by_name
    }

    /// Whether a word is empty once it is expanded. None if that cannot be known.
    pub fn expands_to_nothing(&self, word: &Word) -> Option<bool> {
        let text = self.expand(&word.parts, IfUnset::Empty).ok()?;

        Some(text.is_empty())
    }

    /// Applies one simple command, or fails if what it does to the variables cannot be told.
    pub fn run(&mut self, words: &[Word], runs: Runs, line: usize) -> Result<(), &'static str> {
        if runs == Runs::Never || self.has_ended {
            return Ok(());
        }
        self.line = line;

        let leading_assignments = words.iter().take_while(|word| word.is_assignment()).count();
        let [name, arguments @ ..] = &words[leading_assignments..] else {
            // With no command after them, each assignment sees the ones before it.
            for word in words {
                self.assign_together(std::slice::from_ref(word), runs);
            }
            return Ok(());
        };

        let name = name.bare().unwrap_or_default();
        let option_count = arguments.iter().take_while(|word| word.is_option()).count();
        let (options, operands) = arguments.split_at(option_count);

        // `IFS= read` is usual. Before anything else, an assignment is more likely a value that lacks its quotes.
        if leading_assignments > 0 && name != "read" {
            return Err(NOT_UNDERSTOOD);
        }

        match name {
            "read" => self.read(operands, runs),
            "export" | "declare" | "typeset" | "readonly" => {
                allow_only(options, &["-x", "-g", "-gx"])?;
                self.export(operands, runs)?;
            }
            "unset" if allow_only(options, &["-v"]).is_ok() => {
                for word in operands {
                    self.unset(word, runs)?;
                }
            }
            "exit" | "return" if runs == Runs::Surely => self.has_ended = true,
            "exit" | "return" => self.may_have_ended = true,
            // `printf -v` sets a variable.
            "printf" => allow_only(options, &["--"])?,
            "source" | "." => return Err(SOURCES_A_FILE),
            "eval" => return Err(EVALUATES),
            _ if HARMLESS.contains(&name) => {}
            // An unknown command passes in a block or a chain. Elsewhere it is more likely a setting typed wrongly.
            _ if runs == Runs::Perhaps => {}
            _ => return Err(RUNS_A_COMMAND),
        }
        Ok(())
    }

    /// Applies `read`, whose variables get whatever a person types.
    fn read(&mut self, operands: &[Word], runs: Runs) {
        for word in operands {
            if let Some(name) = word.variable_name() {
                self.set(name, Err(PROMPTED), runs);
            }
        }
    }

    /// Applies `export`, or one of its kin.
    fn export(&mut self, operands: &[Word], runs: Runs) -> Result<(), &'static str> {
        let are_all_names = operands.iter().all(|word| word.variable_name().is_some());

        // Beside an assignment, a word that names no variable is the rest of a value that lacks its quotes.
        let has_stray_word = operands.iter().any(|word| !word.is_assignment() && !self.is_set_variable(word));
        if has_stray_word && !are_all_names {
            return Err(NOT_UNDERSTOOD);
        }

        self.assign_together(operands, runs);
        Ok(())
    }

    /// Whether a word is the name of a variable that the file has set.
    fn is_set_variable(&self, word: &Word) -> bool {
        word.bare().is_some_and(|name| self.by_name.contains_key(name))
    }

    /// Applies the assignments among a command's words. A shell expands them all before it assigns any.
    fn assign_together(&mut self, words: &[Word], runs: Runs) {
        let mut expanded = Vec::new();
        for assignment in words.iter().filter_map(Word::assignment) {
            let rest = self.expand(assignment.rest_of_value, IfUnset::Unknown);
            let value = rest.map(|rest| format!("{}{rest}", assignment.start_of_value));
            expanded.push((assignment.name, value));
        }

        for (name, value) in expanded {
            self.set(name, value, runs);
        }
    }

    /// Sets a variable. Its value is unknown if the command may not run, or if an earlier value may stand instead.
    fn set(&mut self, name: &str, mut value: Value, runs: Runs) {
        let earlier_value_may_stand = self.may_have_ended && self.by_name.contains_key(name);
        if value.is_ok() && (runs != Runs::Surely || earlier_value_may_stand) {
            value = Err(CONDITIONAL);
        }

        self.by_name.insert(name.into(), Variable { value, line: self.line });
    }

    /// Applies `unset` to one of its operands.
    fn unset(&mut self, word: &Word, runs: Runs) -> Result<(), &'static str> {
        let Ok(name) = self.expand(&word.parts, IfUnset::Unknown) else {
            // Installers' files begin with a loop that clears every OS_ variable. It is harmless until one is set.
            let has_settings = self.by_name.keys().any(|name| name.starts_with("OS_"));
            return if has_settings { Err(NOT_UNDERSTOOD) } else { Ok(()) };
        };

        if runs == Runs::Surely {
            self.by_name.remove(&name);
        } else if self.by_name.contains_key(&name) {
            self.set(&name, Err(CONDITIONAL), runs);
        }
        Ok(())
    }

    /// The text of a word's parts, with the variables filled in.
    fn expand(&self, parts: &[Part], if_unset: IfUnset) -> Value {
        let mut text = String::new();

        for part in parts {
            match part {
                Part::Bare(more) | Part::Quoted(more) => text += more,
                Part::Variable { name, fallback } => text += &self.value_of(name, fallback.as_ref(), if_unset)?,
                Part::Unknown(why) => return Err(why),
            }
            if text.len() > LONGEST_VALUE {
                return Err(TOO_LONG);
            }
        }

        Ok(text)
    }

    /// The value of `$NAME`, or of `${NAME:-fallback}`.
    fn value_of(&self, name: &str, fallback: Option<&Word>, if_unset: IfUnset) -> Value {
        let variable = self.by_name.get(name);

        let is_unset_or_empty = variable.is_none_or(|variable| variable.value.as_deref() == Ok(""));
        if is_unset_or_empty && let Some(fallback) = fallback {
            return self.expand(&fallback.parts, if_unset);
        }

        match (variable, if_unset) {
            (Some(variable), _) => variable.value.clone(),
            (None, IfUnset::Empty) => Ok(String::new()),
            (None, IfUnset::Unknown) => Err(UNDEFINED),
        }
    }
}

/// Fails if a command has an option other than these, since that may change what it does.
fn allow_only(options: &[Word], allowed: &[&str]) -> Result<(), &'static str> {
    for option in options.iter().filter_map(Word::bare) {
        if !allowed.contains(&option) {
            return Err(NOT_UNDERSTOOD);
        }
    }
    Ok(())
}
