//! Follows the blocks and conditions of a script, to tell whether each of its commands would run.
//!
//! Only `if [ -z "$NAME" ]` and `if [ -n "$NAME" ]` are decided. Whatever is in any other block perhaps runs.

use super::variables::Variables;
use super::{NOT_UNDERSTOOD, Runs};
use crate::formats::shell::{self, Command, End, Fault, Part, Word};

/// How deeply blocks may be nested.
const MOST_BLOCKS: usize = 16;

/// Goes through the script once, and returns the variables that it leaves.
pub fn follow(text: &str) -> Result<Variables, Fault> {
    let mut script = Script { variables: Variables::default(), open_blocks: Vec::new(), previous_end: End::Plain };

    for command in shell::commands(text)? {
        if let Err(why) = script.step(&command) {
            return Err(Fault { line: command.line, why });
        }
    }

    if let Some(block) = script.open_blocks.last() {
        return Err(Fault { line: block.line, why: "a block opens here and is never closed" });
    }
    Ok(script.variables)
}

/// An `if`, a loop, a `case`, or a pair of braces or parentheses.
struct Block {
    /// The word that will close it, such as `fi`.
    closer: &'static str,
    /// The line on which it opens.
    line: usize,
    /// Whether the commands in its current branch run.
    runs: Runs,
}

/// A script that is being followed.
struct Script {
    variables: Variables,
    /// The blocks around the current command, outermost first.
    open_blocks: Vec<Block>,
    /// What came between the previous command and the current one.
    previous_end: End,
}

impl Script {
    /// Follows one command, and the punctuation after it.
    fn step(&mut self, command: &Command) -> Result<(), &'static str> {
        let is_chained = matches!(self.previous_end, End::Condition | End::Fork) || command.end == End::Fork;
        let runs = if is_chained { Runs::Perhaps } else { Runs::Surely };
        self.follow_words(command, runs)?;

        match command.end {
            End::CaseItem if !self.is_inside("esac") => return Err(NOT_UNDERSTOOD),
            End::OpenParenthesis => self.open(")", command.line, Runs::Perhaps),
            // A parenthesis that closes no block ends a pattern of `case`.
            End::CloseParenthesis if self.is_inside(")") => self.close(")")?,
            _ => {}
        }
        if self.open_blocks.len() > MOST_BLOCKS {
            return Err("its blocks are nested too deeply");
        }

        // A chain may go on after a line break.
        let is_blank_line = command.words.is_empty() && command.end == End::Plain;
        if !is_blank_line {
            self.previous_end = command.end;
        }
        Ok(())
    }

    /// Deals with the keywords at the start of a command, and then with the rest of it.
    fn follow_words(&mut self, command: &Command, mut runs: Runs) -> Result<(), &'static str> {
        let mut words = &command.words[..];

        while let [first, rest @ ..] = words {
            match first.bare().unwrap_or_default() {
                "if" => {
                    let stands_alone = runs == Runs::Surely && command.end == End::Plain;
                    let branch_runs = if stands_alone { self.decide(rest) } else { Runs::Perhaps };
                    self.open("fi", command.line, branch_runs);

                    // The condition is a command too, and may be one that we do not know.
                    runs = Runs::Perhaps;
                }
                "elif" => self.innermost_block()?.runs = Runs::Perhaps,
                "else" => {
                    let block = self.innermost_block()?;
                    block.runs = opposite(block.runs);
                }
                "for" | "while" | "until" => self.open("done", command.line, Runs::Perhaps),
                "case" => self.open("esac", command.line, Runs::Perhaps),
                "{" => self.open("}", command.line, Runs::Perhaps),
                "then" | "do" => {}
                closer @ ("fi" | "done" | "esac" | "}") => return self.close(closer),
                _ => return self.follow_simple_command(command, words, runs),
            }
            words = rest;
        }

        Ok(())
    }

    /// Follows `words`, which are what is left of `command` after its keywords.
    fn follow_simple_command(&mut self, command: &Command, words: &[Word], mut runs: Runs) -> Result<(), &'static str> {
        // Before a parenthesis stands the name of a function, which sets nothing. An assignment there is an array, or
        // a value that lacks its quotes.
        if command.end == End::OpenParenthesis {
            let has_assignment = words.iter().any(Word::is_assignment);
            return if has_assignment { Err(NOT_UNDERSTOOD) } else { Ok(()) };
        }

        for block in &self.open_blocks {
            runs = runs.max(block.runs);
        }
        self.variables.run(words, runs, command.line)
    }

    /// Whether the branch after the condition of an `if` runs.
    fn decide(&self, condition: &[Word]) -> Runs {
        let [opener, operator, operand, closer] = condition else { return Runs::Perhaps };

        // In single brackets, an operand without quotes would vanish if it were empty.
        let is_quoted = matches!(operand.parts.first(), Some(Part::Quoted(_)));
        let is_test = match (opener.bare(), closer.bare()) {
            (Some("["), Some("]")) => is_quoted,
            (Some("[["), Some("]]")) => true,
            _ => false,
        };
        if !is_test {
            return Runs::Perhaps;
        }

        let Some(is_empty) = self.variables.expands_to_nothing(operand) else { return Runs::Perhaps };
        let holds = match operator.bare() {
            Some("-z") => is_empty,
            Some("-n") => !is_empty,
            _ => return Runs::Perhaps,
        };

        if holds { Runs::Surely } else { Runs::Never }
    }

    fn open(&mut self, closer: &'static str, line: usize, runs: Runs) {
        self.open_blocks.push(Block { closer, line, runs });
    }

    /// Closes the innermost block, or fails if this is not the word that closes it.
    fn close(&mut self, closer: &str) -> Result<(), &'static str> {
        if !self.is_inside(closer) {
            return Err(NOT_UNDERSTOOD);
        }

        self.open_blocks.pop();
        Ok(())
    }

    /// Whether the innermost block is one that this word closes.
    fn is_inside(&self, closer: &str) -> bool {
        self.open_blocks.last().is_some_and(|block| block.closer == closer)
    }

    fn innermost_block(&mut self) -> Result<&mut Block, &'static str> {
        self.open_blocks.last_mut().ok_or(NOT_UNDERSTOOD)
    }
}

/// Whether an `else` runs, given whether the branch before it does.
fn opposite(runs: Runs) -> Runs {
    match runs {
        Runs::Surely => Runs::Never,
        Runs::Perhaps => Runs::Perhaps,
        Runs::Never => Runs::Surely,
    }
}
