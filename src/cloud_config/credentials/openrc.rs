//! Works out what an openrc file would leave in an empty environment, without running it.
//!
//! A value that only a shell could know is marked as such, and is an error only if the login needs it.

use super::given::{Given, Item, LONGEST_VALUE, PROMPTED, Spelling, TOO_LONG};
use super::shell::{self, Command, End, Fault, Part, Word};
use crate::sys::Host;
use anyhow::{Result, anyhow, bail};
use std::collections::BTreeMap;

const LONGEST_FILE: usize = 64 << 10;
const MOST_BLOCKS: usize = 16;
/// Commands that set no variable.
const HARMLESS: [&str; 10] = ["echo", "printf", "set", "alias", "stty", "umask", "true", ":", "[", "test"];
const UNDEFINED: &str = "uses a $variable that the file does not set; if the $ belongs to the value, use single quotes";
const CONDITIONAL: &str = "depends on a condition that novanode cannot decide; set it on a line of its own";
const NOT_UNDERSTOOD: &str = "novanode reads this file without running it, and cannot follow this line\n\
    write each setting as export OS_NAME='value', with the quotes and with no space around the =";

type Value = Result<String, &'static str>;

/// Whether a command would run. Nested blocks take the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Runs {
    Surely,
    Perhaps,
    Never,
}

struct Block {
    closer: &'static str,
    line: usize,
    runs: Runs,
}

#[derive(Default)]
struct Script {
    variables: BTreeMap<String, (Value, usize)>,
    blocks: Vec<Block>,
    line: usize,
    has_ended: bool,
    may_have_ended: bool,
}

pub fn read(host: &Host, file: &str, text: &str) -> Result<Given> {
    if text.len() > LONGEST_FILE {
        bail!("{file} is larger than {}, which no openrc file is", crate::text::size(LONGEST_FILE as u64));
    }
    let text = if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
    let script = Script::follow(&text).map_err(|(line, why)| anyhow!("{file}:{line}: {why}"))?;
    let mut given = Given::new(file, Spelling::Variables, host.clone());
    for (name, (value, line)) in script.variables {
        given.set_variable(&name, Item { value, origin: format!("{file}:{line}") });
    }
    Ok(given)
}

fn bare(word: &Word) -> Option<&str> {
    if let [Part::Bare(text)] = &word[..] { Some(text) } else { None }
}

/// The name, the bare start of the value, and the rest of it.
fn assignment(word: &Word) -> Option<(&str, &str, &[Part])> {
    let [Part::Bare(first), rest @ ..] = &word[..] else { return None };
    first.split_once('=').filter(|(name, _)| shell::is_name(name)).map(|(name, start)| (name, start, rest))
}

impl Script {
    fn follow(text: &str) -> Result<Self, Fault> {
        let (mut script, mut before) = (Self::default(), End::Plain);
        for Command { line, words, end } in shell::commands(text)? {
            script.line = line;
            let is_chained = matches!(before, End::Condition | End::Fork) || end == End::Fork;
            let runs = if is_chained { Runs::Perhaps } else { Runs::Surely };
            script.command(&words, runs, end).map_err(|why| (line, why))?;
            match end {
                End::CaseItem if script.blocks.last().is_none_or(|block| block.closer != "esac") => {
                    return Err((line, NOT_UNDERSTOOD));
                }
                End::OpenParenthesis => script.open(")", Runs::Perhaps),
                // Otherwise it ends a pattern of `case`.
                End::CloseParenthesis => drop(script.blocks.pop_if(|block| block.closer == ")")),
                _ => {}
            }
            if script.blocks.len() > MOST_BLOCKS {
                return Err((line, "its blocks are nested too deeply"));
            }
            // A chain may go on after a line break.
            if !words.is_empty() || end != End::Plain {
                before = end;
            }
        }
        match script.blocks.last() {
            Some(block) => Err((block.line, "a block opens here and is never closed")),
            None => Ok(script),
        }
    }

    fn open(&mut self, closer: &'static str, runs: Runs) {
        self.blocks.push(Block { closer, line: self.line, runs });
    }

    /// Deals with the keywords at its start.
    fn command(&mut self, mut words: &[Word], mut runs: Runs, end: End) -> Result<(), &'static str> {
        while let [first, rest @ ..] = words {
            match bare(first).unwrap_or_default() {
                "if" => {
                    let is_alone = runs == Runs::Surely && end == End::Plain;
                    self.open("fi", self.test(rest).filter(|_| is_alone).unwrap_or(Runs::Perhaps));
                    runs = Runs::Perhaps;
                }
                keyword @ ("else" | "elif") => {
                    let block = self.blocks.last_mut().ok_or(NOT_UNDERSTOOD)?;
                    block.runs = match (keyword, block.runs) {
                        ("else", Runs::Surely) => Runs::Never,
                        ("else", Runs::Never) => Runs::Surely,
                        _ => Runs::Perhaps,
                    };
                }
                "for" | "while" | "until" => self.open("done", Runs::Perhaps),
                "case" => self.open("esac", Runs::Perhaps),
                "{" => self.open("}", Runs::Perhaps),
                closer @ ("fi" | "done" | "esac" | "}") => {
                    return self.blocks.pop_if(|block| block.closer == closer).map(drop).ok_or(NOT_UNDERSTOOD);
                }
                "then" | "do" => {}
                // The name of a function.
                _ if end == End::OpenParenthesis && !words.iter().any(|word| assignment(word).is_some()) => break,
                _ if end == End::OpenParenthesis => return Err(NOT_UNDERSTOOD),
                _ => return self.simple(words, self.blocks.iter().map(|block| block.runs).fold(runs, Runs::max)),
            }
            words = rest;
        }
        Ok(())
    }

    /// Decides `[ -z "$NAME" ]` and `[ -n "$NAME" ]`.
    fn test(&self, words: &[Word]) -> Option<Runs> {
        let [opener, operator, operand, closer] = words else { return None };
        let is_quoted = matches!(operand.first(), Some(Part::Quoted(_)));
        if !matches!((bare(opener)?, bare(closer)?, is_quoted), ("[", "]", true) | ("[[", "]]", _)) {
            return None;
        }
        let is_empty = self.expand(operand, &Ok(String::new())).ok()?.is_empty();
        match (bare(operator)?, is_empty) {
            ("-z", true) | ("-n", false) => Some(Runs::Surely),
            ("-z" | "-n", _) => Some(Runs::Never),
            _ => None,
        }
    }

    fn simple(&mut self, words: &[Word], runs: Runs) -> Result<(), &'static str> {
        if runs == Runs::Never || self.has_ended {
            return Ok(());
        }
        let prefix = words.iter().take_while(|word| assignment(word).is_some()).count();
        let [name, arguments @ ..] = &words[prefix..] else {
            words.chunks(1).for_each(|word| self.assign_all(word, runs));
            return Ok(());
        };
        let is_option = |word: &&Word| bare(word).is_some_and(|text| text.starts_with('-'));
        let (options, operands) = arguments.split_at(arguments.iter().take_while(is_option).count());
        let has_only = |allowed: &[&str]| options.iter().filter_map(bare).all(|option| allowed.contains(&option));
        match bare(name).unwrap_or_default() {
            "read" => {
                let names = operands.iter().filter_map(bare).filter(|name| shell::is_name(name));
                names.for_each(|name| self.set(name, Err(PROMPTED), runs));
            }
            _ if prefix > 0 => return Err(NOT_UNDERSTOOD),
            "export" | "declare" | "typeset" | "readonly" if has_only(&["-x", "-g", "-gx"]) => {
                // After an assignment, a stray word is the rest of a value that lacks its quotes.
                let is_sound = |word: &Word| {
                    assignment(word).is_some() || bare(word).is_some_and(|name| self.variables.contains_key(name))
                };
                let are_names = operands.iter().all(|word| bare(word).is_some_and(shell::is_name));
                if !are_names && !operands.iter().all(is_sound) {
                    return Err(NOT_UNDERSTOOD);
                }
                self.assign_all(operands, runs);
            }
            "unset" if has_only(&["-v"]) => return operands.iter().try_for_each(|word| self.unset(word, runs)),
            "exit" | "return" if runs == Runs::Surely => self.has_ended = true,
            "exit" | "return" => self.may_have_ended = true,
            "printf" if !has_only(&["--"]) => return Err(NOT_UNDERSTOOD),
            "source" | "." | "eval" | "export" | "declare" | "typeset" | "readonly" => return Err(NOT_UNDERSTOOD),
            // Elsewhere, an unknown command is more likely a setting that was typed wrongly.
            name if runs == Runs::Perhaps || HARMLESS.contains(&name) => {}
            _ => return Err(NOT_UNDERSTOOD),
        }
        Ok(())
    }

    /// A command's words are all expanded before it assigns any.
    fn assign_all(&mut self, words: &[Word], runs: Runs) {
        let expand = |(name, start, rest): (_, &str, _)| {
            (name, self.expand(rest, &Err(UNDEFINED)).map(|rest| start.to_owned() + &rest))
        };
        let values: Vec<(&str, Value)> = words.iter().filter_map(assignment).map(expand).collect();
        values.into_iter().for_each(|(name, value)| self.set(name, value, runs));
    }

    fn set(&mut self, name: &str, value: Value, runs: Runs) {
        let is_sure = runs == Runs::Surely && !(self.may_have_ended && self.variables.contains_key(name));
        self.variables
            .insert(name.into(), (value.and_then(|text| is_sure.then_some(text).ok_or(CONDITIONAL)), self.line));
    }

    fn unset(&mut self, word: &Word, runs: Runs) -> Result<(), &'static str> {
        match self.expand(word, &Err(UNDEFINED)) {
            Ok(name) if runs == Runs::Surely => drop(self.variables.remove(&name)),
            Ok(name) if self.variables.contains_key(&name) => self.set(&name, Err(CONDITIONAL), runs),
            // Installers' files begin with a loop that clears every OS_ variable.
            Err(_) if self.variables.keys().any(|name| name.starts_with("OS_")) => return Err(NOT_UNDERSTOOD),
            _ => {}
        }
        Ok(())
    }

    fn expand(&self, parts: &[Part], undefined: &Value) -> Value {
        let mut text = String::new();
        for part in parts {
            match part {
                Part::Bare(more) | Part::Quoted(more) => text += more,
                Part::Unknown(why) => return Err(why),
                Part::Variable { name, fallback } => {
                    let value = self.variables.get(name).map(|(value, _)| value);
                    text += &match fallback.as_ref().filter(|_| value.is_none_or(|value| value.as_deref() == Ok(""))) {
                        Some(fallback) => self.expand(fallback, undefined)?,
                        None => value.unwrap_or(undefined).clone()?,
                    };
                }
            }
            if text.len() > LONGEST_VALUE {
                return Err(TOO_LONG);
            }
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_makes_it_panic() {
        let pieces: Vec<&str> =
            "export ,OS_A,=,$,${,:-,},{ ,$(,(,),\",',`,\\,\n,\r,;,&,|,<,>,#, ,~,雲,\0,if ,[ -z ,\"$OS_A\" ],\
            then ,else ,fi,for ,do ,done,case ,esac,unset ,read ,exit,OS_A=x\n,OS_A=$OS_A$OS_A\n"
                .split(',')
                .collect();
        let (host, mut rng) = (Host::new(None).unwrap(), fastrand::Rng::with_seed(4));
        let mut accepted = 0;
        for _ in 0..30_000 {
            let text: String = (0..rng.usize(1..14)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            match read(&host, "f", &text) {
                Ok(_) => accepted += 1,
                Err(error) => {
                    assert!(error.to_string().starts_with("f:") && !error.to_string().contains('雲'), "{text:?}")
                }
            }
        }
        assert!(accepted > 1000, "only {accepted} texts got past the scanner");
    }

    #[test]
    fn a_host_name_outside_ascii_is_refused_in_any_letter_case() {
        let given = read(&Host::new(None).unwrap(), "f", "export OS_AUTH_URL=http://A雲B.example/v3").unwrap();
        assert!(super::super::global::settings(&given, None).unwrap_err().to_string().contains("is not a URL"));
    }

    #[test]
    fn growth_and_depth_are_limited() {
        let error = |text: &str| {
            let given = read(&Host::new(None).unwrap(), "f", text);
            given.and_then(|given| given.text("a").map(drop)).unwrap_err().to_string()
        };
        assert!(error(&format!("OS_A=x\n{}", "OS_A=$OS_A$OS_A\n".repeat(100))).contains("longer than 8 KiB"));
        assert!(error(&"${A:-".repeat(10_000)).contains("nested too deeply"));
        assert!(error(&"$(".repeat(10_000)).contains("nested too deeply"));
        assert!(error(&"#".repeat(LONGEST_FILE + 1)).contains("larger than 64 KiB"));
    }
}
