//! Splits a shell script into commands and words. It runs nothing.

use std::iter::Peekable;
use std::str::Chars;

const MOST_DEPTH: usize = 16;
const COMPUTED: &str = "is worked out by the shell, and novanode never runs the file; write it out in single quotes";
const UNQUOTED: &str = "has punctuation outside quotes that a shell may act on; write it in single quotes";
const CURLY: &str = "has typographic quotes, which a shell takes as part of the value; use straight ones";
const AMBIGUOUS: &str = "has a backslash before ' or !, which Horizon means as an escape but a shell keeps; \
    write it without that backslash, or with two if it belongs to the value";

pub enum Part {
    /// Unquoted, so that it can be a keyword or the name in an assignment.
    Bare(String),
    Quoted(String),
    /// `$NAME`, `${NAME}` or `${NAME:-fallback}`.
    Variable {
        name: String,
        fallback: Option<Word>,
    },
    /// Why only a shell could tell.
    Unknown(&'static str),
}

pub type Word = Vec<Part>;

/// What follows a command.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Plain,
    /// `&&` or `||`.
    Condition,
    /// `|` or `&`, which put the command in a shell of its own.
    Fork,
    /// `;;`.
    CaseItem,
    OpenParenthesis,
    CloseParenthesis,
}

pub struct Command {
    pub line: usize,
    pub words: Vec<Word>,
    pub end: End,
}

/// A line and what is wrong with it.
pub type Fault = (usize, &'static str);

struct Scanner<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

pub fn commands(text: &str) -> Result<Vec<Command>, Fault> {
    let mut scanner = Scanner { chars: text.chars().peekable(), line: 1 };
    let mut commands = Vec::new();
    while scanner.chars.peek().is_some() {
        commands.push(scanner.command()?);
    }
    Ok(commands)
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_in_name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn push(word: &mut Word, c: char, is_quoted: bool) {
    match (word.last_mut(), is_quoted) {
        (Some(Part::Bare(text)), false) | (Some(Part::Quoted(text)), true) => text.push(c),
        (_, false) => word.push(Part::Bare(c.into())),
        (_, true) => word.push(Part::Quoted(c.into())),
    }
}

impl Scanner<'_> {
    fn next_if(&mut self, wanted: impl FnOnce(char) -> bool) -> Option<char> {
        let c = self.chars.next_if(|&c| wanted(c))?;
        self.line += usize::from(c == '\n');
        Some(c)
    }

    fn next(&mut self) -> Option<char> {
        self.next_if(|_| true)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.next_if(|c| c == wanted).is_some()
    }

    fn is_at(&self, text: &str) -> bool {
        self.chars.clone().take(text.len()).eq(text.chars())
    }

    fn inside(&mut self, opened_on: usize) -> Result<char, Fault> {
        self.next().ok_or((opened_on, "a quote or bracket opens here and is never closed"))
    }

    fn command(&mut self) -> Result<Command, Fault> {
        let (line, mut words) = (self.line, Vec::new());
        let end = loop {
            match self.next_if(|c| " \t#\n;&|()".contains(c)) {
                Some(' ' | '\t') => {}
                Some('#') => while self.next_if(|c| c != '\n').is_some() {},
                Some(c @ ('&' | '|')) => break if self.eat(c) { End::Condition } else { End::Fork },
                Some(';') if self.eat(';') => break End::CaseItem,
                Some('(') => break End::OpenParenthesis,
                Some(')') => break End::CloseParenthesis,
                None if self.chars.peek().is_some() => {
                    words.extend(Some(self.word(" \t\n;&|()", 0)?).filter(|word| !word.is_empty()));
                }
                _ => break End::Plain,
            }
        };
        Ok(Command { line, words, end })
    }

    fn word(&mut self, ends: &str, depth: usize) -> Result<Word, Fault> {
        let mut word = Word::new();
        while let Some(c) = self.next_if(|c| !ends.contains(c)) {
            match c {
                '\\' => match self.next() {
                    Some('\n') => {}
                    escaped => push(&mut word, escaped.unwrap_or(c), true),
                },
                '\'' => word.push(Part::Quoted(self.single_quoted()?)),
                '"' => self.double_quoted(&mut word, depth)?,
                '$' if self.eat('\'') => word.push(self.skip_to('\'')?),
                '$' if self.chars.peek() == Some(&'"') => {}
                '$' => word.push(self.expansion(depth)?),
                '`' => word.push(self.skip_to('`')?),
                '<' if self.eat('<') => return Err((self.line, "novanode cannot follow `<<`; quote or remove it")),
                '<' | '>' => {
                    self.eat('&');
                    word.push(Part::Unknown(UNQUOTED));
                }
                '{' if !word.is_empty() => word.push(Part::Unknown(UNQUOTED)),
                '~' if word
                    .last()
                    .is_none_or(|part| matches!(part, Part::Bare(text) if text.ends_with(['=', ':']))) =>
                {
                    word.push(Part::Unknown(UNQUOTED));
                }
                '\u{2018}'..='\u{201f}' => word.push(Part::Unknown(CURLY)),
                _ => push(&mut word, c, false),
            }
        }
        Ok(word)
    }

    fn single_quoted(&mut self) -> Result<String, Fault> {
        let (line, mut text) = (self.line, String::new());
        loop {
            match self.inside(line)? {
                '\'' => return Ok(text),
                c => text.push(c),
            }
        }
    }

    fn double_quoted(&mut self, word: &mut Word, depth: usize) -> Result<(), Fault> {
        let line = self.line;
        word.push(Part::Quoted(String::new()));
        loop {
            match self.inside(line)? {
                '"' => return Ok(()),
                '$' => word.push(self.expansion(depth)?),
                '`' => word.push(self.skip_to('`')?),
                '\\' => match self.next_if(|c| "\n$`\"\\'!".contains(c)) {
                    Some('\n') => {}
                    Some('\'' | '!') => word.push(Part::Unknown(AMBIGUOUS)),
                    escaped => push(word, escaped.unwrap_or('\\'), true),
                },
                c => push(word, c, true),
            }
        }
    }

    /// What follows a `$`.
    fn expansion(&mut self, depth: usize) -> Result<Part, Fault> {
        if depth > MOST_DEPTH {
            return Err((self.line, "its expansions are nested too deeply"));
        }
        if self.eat('(') {
            return self.skip_substitution(depth);
        }
        let is_braced = self.eat('{');
        let name: String = std::iter::from_fn(|| self.next_if(is_in_name)).collect();
        if is_braced {
            return self.braced(name, depth);
        }
        let is_special = name.is_empty() && self.next_if(|c| "$?!#*@-[".contains(c)).is_some();
        // After a continued line, the name goes on.
        Ok(if is_special || self.is_at("\\\n") || name.starts_with(|c: char| c.is_ascii_digit()) {
            Part::Unknown(COMPUTED)
        } else if name.is_empty() {
            Part::Quoted("$".into())
        } else {
            Part::Variable { name, fallback: None }
        })
    }

    /// What follows `${NAME`.
    fn braced(&mut self, name: String, depth: usize) -> Result<Part, Fault> {
        let line = self.line;
        let is_whole = self.is_at("}");
        let has_fallback = self.is_at(":-") && self.eat(':') && self.eat('-');
        // What these mean in a fallback depends on the quotes around it.
        let is_plain = !self.chars.clone().take_while(|&c| c != '}').any(|c| c == '\'' || c == '\\');
        let rest = self.word("}", depth + 1)?;
        self.inside(line)?;
        Ok(if is_name(&name) && (is_whole || has_fallback && is_plain) {
            Part::Variable { name, fallback: has_fallback.then_some(rest) }
        } else {
            Part::Unknown(COMPUTED)
        })
    }

    fn skip_substitution(&mut self, depth: usize) -> Result<Part, Fault> {
        let (line, mut open) = (self.line, 1_usize);
        while open > 0 {
            self.word("()", depth + 1)?;
            open = if self.inside(line)? == '(' { open + 1 } else { open - 1 };
        }
        Ok(Part::Unknown(COMPUTED))
    }

    fn skip_to(&mut self, closer: char) -> Result<Part, Fault> {
        let line = self.line;
        loop {
            match self.inside(line)? {
                '\\' => drop(self.next()),
                c if c == closer => return Ok(Part::Unknown(COMPUTED)),
                _ => {}
            }
        }
    }
}
