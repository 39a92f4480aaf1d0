//! Splits a shell script into commands and words. It runs nothing.

mod word;

pub use word::{Part, Word};

use std::iter::Peekable;
use std::str::Chars;
use word::{is_name, is_name_character};

/// How deeply `${...}` and `$(...)` may be nested.
const MOST_DEPTH: usize = 16;

/// The characters that end a word of a command, when they are outside quotes.
const WORD_ENDS: &str = " \t\n;&|()";

// Why the text of a part is unknown. Each follows a variable's name in a message.
pub const COMPUTED: &str =
    "is worked out by the shell, and novanode never runs the file; write it out in single quotes";
const UNQUOTED: &str = "has punctuation outside quotes that a shell may act on; write it in single quotes";
const CURLY: &str = "has typographic quotes, which a shell takes as part of the value; use straight ones";
const AMBIGUOUS: &str = "has a backslash before ' or !, which Horizon means as an escape but a shell keeps; \
    write it without that backslash, or with two if it belongs to the value";

/// A line that keeps the whole script from being read.
pub struct Fault {
    pub line: usize,
    pub why: &'static str,
}

/// The punctuation that ends a command.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// A line break, a `;` or the end of the file.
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

/// The words up to the next punctuation. Keywords such as `then` are among them.
pub struct Command {
    /// The line on which it starts.
    pub line: usize,
    pub words: Vec<Word>,
    pub end: End,
}

/// Splits a script into its commands. An empty line is a command without words.
pub fn commands(text: &str) -> Result<Vec<Command>, Fault> {
    let mut scanner = Scanner { chars: text.chars().peekable(), line: 1 };
    let mut commands = Vec::new();

    while scanner.peek().is_some() {
        commands.push(scanner.command()?);
    }
    Ok(commands)
}

/// A position in a script. In its methods, `depth` counts the expansions around that position.
struct Scanner<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

impl Scanner<'_> {
    /// Reads one command, and the punctuation that ends it.
    fn command(&mut self) -> Result<Command, Fault> {
        let line = self.line;
        let mut words = Vec::new();

        loop {
            self.skip_spaces_and_comment();
            if let Some(end) = self.end_of_command() {
                return Ok(Command { line, words, end });
            }

            // A backslash that only continues the line makes no word.
            let word = self.word(WORD_ENDS, 0)?;
            if !word.parts.is_empty() {
                words.push(word);
            }
        }
    }

    fn skip_spaces_and_comment(&mut self) {
        while self.take(" ") || self.take("\t") {}

        if self.take("#") {
            while self.next_if(|c| c != '\n').is_some() {}
        }
    }

    /// Reads the punctuation that ends a command, if that is what comes next.
    fn end_of_command(&mut self) -> Option<End> {
        if self.take("&&") || self.take("||") {
            Some(End::Condition)
        } else if self.take("&") || self.take("|") {
            Some(End::Fork)
        } else if self.take(";;") {
            Some(End::CaseItem)
        } else if self.take("(") {
            Some(End::OpenParenthesis)
        } else if self.take(")") {
            Some(End::CloseParenthesis)
        } else if self.take(";") || self.take("\n") || self.peek().is_none() {
            Some(End::Plain)
        } else {
            None
        }
    }

    /// Reads a word, up to one of the characters in `ends` outside quotes.
    fn word(&mut self, ends: &str, depth: usize) -> Result<Word, Fault> {
        let mut word = Word::default();

        while let Some(c) = self.next_if(|c| !ends.contains(c)) {
            match c {
                '\\' => match self.next() {
                    Some('\n') => {}
                    Some(escaped) => word.push_quoted(escaped),
                    None => word.push_quoted('\\'),
                },
                '\'' => word.push(self.single_quoted()?),
                '"' => self.double_quoted(&mut word, depth)?,
                '`' => word.push(self.skip_computed('`')?),

                // bash works out the escapes in $'...', and takes $"..." as "...".
                '$' if self.take("'") => word.push(self.skip_computed('\'')?),
                '$' if self.is_at("\"") => {}
                '$' => word.push(self.expansion(depth)?),

                '<' if self.take("<") => return Err(self.fault("novanode cannot follow `<<`; quote or remove it")),
                '<' | '>' => {
                    // The `&` of `>&2` does not end the command.
                    self.take("&");
                    word.push(Part::Unknown(UNQUOTED));
                }
                '{' if !word.parts.is_empty() => word.push(Part::Unknown(UNQUOTED)),
                '~' if word.would_expand_tilde() => word.push(Part::Unknown(UNQUOTED)),
                '\u{2018}'..='\u{201f}' => word.push(Part::Unknown(CURLY)),
                _ => word.push_bare(c),
            }
        }

        Ok(word)
    }

    /// Reads from after a `'` to the next.
    fn single_quoted(&mut self) -> Result<Part, Fault> {
        let opened_on = self.line;
        let mut text = String::new();

        loop {
            match self.next_inside(opened_on)? {
                '\'' => return Ok(Part::Quoted(text)),
                c => text.push(c),
            }
        }
    }

    /// Reads from after a `"` to the closing one, and adds the parts to `word`.
    fn double_quoted(&mut self, word: &mut Word, depth: usize) -> Result<(), Fault> {
        let opened_on = self.line;

        // The word counts as quoted even if the quotes hold nothing, or only a variable.
        word.push(Part::Quoted(String::new()));

        loop {
            match self.next_inside(opened_on)? {
                '"' => return Ok(()),
                '$' => word.push(self.expansion(depth)?),
                '`' => word.push(self.skip_computed('`')?),
                '\\' => match self.next_if(|c| "\n$`\"\\'!".contains(c)) {
                    Some('\n') => {}
                    Some('\'' | '!') => word.push(Part::Unknown(AMBIGUOUS)),
                    Some(escaped) => word.push_quoted(escaped),
                    None => word.push_quoted('\\'),
                },
                c => word.push_quoted(c),
            }
        }
    }

    /// Reads what follows a `$`.
    fn expansion(&mut self, depth: usize) -> Result<Part, Fault> {
        if depth > MOST_DEPTH {
            return Err(self.fault("its expansions are nested too deeply"));
        }
        if self.take("(") {
            return self.skip_substitution(depth);
        }
        if self.take("{") {
            return self.braced_variable(depth);
        }

        let name = self.name();
        let is_special = name.is_empty() && self.next_if(|c| "$?!#*@-[".contains(c)).is_some();
        let is_positional = name.starts_with(|c: char| c.is_ascii_digit());
        let goes_on_in_next_line = self.is_at("\\\n");

        if is_special || is_positional || goes_on_in_next_line {
            return Ok(Part::Unknown(COMPUTED));
        }
        if name.is_empty() {
            return Ok(Part::Quoted("$".into()));
        }
        Ok(Part::Variable { name, fallback: None })
    }

    /// Reads what follows a `${`. Only `${NAME}` and `${NAME:-fallback}` are understood.
    fn braced_variable(&mut self, depth: usize) -> Result<Part, Fault> {
        let opened_on = self.line;
        let name = self.name();
        let is_only_a_name = self.is_at("}");
        let has_fallback = self.take(":-");

        // What a quote or a backslash means in a fallback depends on the quotes around the whole.
        let is_ambiguous = self.chars.clone().take_while(|&c| c != '}').any(|c| c == '\'' || c == '\\');

        let rest = self.word("}", depth + 1)?;
        let _closing_brace = self.next_inside(opened_on)?;

        if is_name(&name) && is_only_a_name {
            return Ok(Part::Variable { name, fallback: None });
        }
        if is_name(&name) && has_fallback && !is_ambiguous {
            return Ok(Part::Variable { name, fallback: Some(rest) });
        }
        Ok(Part::Unknown(COMPUTED))
    }

    /// Reads as much as could be the name of a variable, which may be nothing.
    fn name(&mut self) -> String {
        let mut name = String::new();
        while let Some(c) = self.next_if(is_name_character) {
            name.push(c);
        }
        name
    }

    /// Skips from after a `$(` to the matching `)`.
    fn skip_substitution(&mut self, depth: usize) -> Result<Part, Fault> {
        let opened_on = self.line;
        let mut open_parentheses = 1_usize;

        while open_parentheses > 0 {
            self.word("()", depth + 1)?;

            if self.next_inside(opened_on)? == '(' {
                open_parentheses += 1;
            } else {
                open_parentheses -= 1;
            }
        }

        Ok(Part::Unknown(COMPUTED))
    }

    /// Skips text that a shell would work out, up to a `closer` that is not escaped.
    fn skip_computed(&mut self, closer: char) -> Result<Part, Fault> {
        let opened_on = self.line;

        loop {
            let c = self.next_inside(opened_on)?;
            if c == closer {
                return Ok(Part::Unknown(COMPUTED));
            }
            if c == '\\' {
                self.next();
            }
        }
    }

    fn fault(&self, why: &'static str) -> Fault {
        Fault { line: self.line, why }
    }

    fn peek(&mut self) -> Option<char> {
        self.chars.peek().copied()
    }

    /// Whether this ASCII text comes next.
    fn is_at(&self, text: &str) -> bool {
        self.chars.clone().take(text.len()).eq(text.chars())
    }

    /// Skips this ASCII text if it comes next, and says whether it did.
    fn take(&mut self, text: &str) -> bool {
        if !self.is_at(text) {
            return false;
        }

        for _ in 0..text.len() {
            self.next();
        }
        true
    }

    /// Reads a character, and counts the lines.
    fn next(&mut self) -> Option<char> {
        let c = self.chars.next()?;
        if c == '\n' {
            self.line += 1;
        }
        Some(c)
    }

    /// Reads a character only if it is a wanted one.
    fn next_if(&mut self, is_wanted: impl FnOnce(char) -> bool) -> Option<char> {
        if is_wanted(self.peek()?) { self.next() } else { None }
    }

    /// Reads a character inside quotes or brackets, where the file must not end.
    fn next_inside(&mut self, opened_on: usize) -> Result<char, Fault> {
        self.next().ok_or(Fault { line: opened_on, why: "a quote or bracket opens here and is never closed" })
    }
}
