//! Reads the names and values of cloud.conf, character by character. Errors are the words of a `Fault`.

use std::iter::Peekable;
use std::str::Chars;

/// The escapes between double quotes in a value: the character after the backslash, and what it stands for.
const VALUE_ESCAPES: [(char, char); 4] = [('\\', '\\'), ('"', '"'), ('n', '\n'), ('t', '\t')];

/// The escapes in the name of a subsection.
const SUBSECTION_ESCAPES: [(char, char); 2] = [('\\', '\\'), ('"', '"')];

/// What follows an `=`.
pub struct Value {
    pub text: String,
    /// Whether a `#` or `;` with no space around it ended the value.
    pub is_cut: bool,
}

/// A position in the text of a file.
pub struct Scanner<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

impl<'a> Scanner<'a> {
    /// A scanner at the start of the text.
    pub fn new(text: &'a str) -> Self {
        Self { chars: text.chars().peekable(), line: 1 }
    }

    /// The number of the current line, from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// Whether the whole text has been read.
    pub fn is_finished(&mut self) -> bool {
        self.chars.peek().is_none()
    }

    /// Skips spaces, and says whether nothing but a comment is left of the line.
    pub fn is_at_end_of_line(&mut self) -> bool {
        self.skip_spaces();
        matches!(self.chars.peek(), None | Some('\n' | '#' | ';'))
    }

    /// Moves to the start of the next line.
    pub fn skip_rest_of_line(&mut self) {
        while self.chars.next().is_some_and(|c| c != '\n') {}
        self.line += 1;
    }

    /// Skips spaces, and then `wanted` if it comes next. Says whether it did.
    pub fn take(&mut self, wanted: char) -> bool {
        self.skip_spaces();
        self.chars.next_if_eq(&wanted).is_some()
    }

    /// Reads the name of a section or a key, in lower case.
    ///
    /// Unlike gcfg it takes in `_` and `.`, so that the caller can say what was meant.
    pub fn name(&mut self) -> Result<String, &'static str> {
        self.skip_spaces();
        if !self.chars.peek().is_some_and(|c| c.is_alphabetic()) {
            return Err("expected `[Section]` or `key = value`");
        }

        let mut name = String::new();
        while let Some(c) = self.chars.next_if(|&c| c.is_alphanumeric() || "-_.".contains(c)) {
            name.push(c);
        }
        Ok(name.to_lowercase())
    }

    /// Reads the name of a subsection, after its opening quote.
    pub fn subsection(&mut self) -> Result<String, &'static str> {
        self.quoted(&SUBSECTION_ESCAPES)
    }

    /// Reads a value, up to a comment or the end of the line. Spaces at its ends count only inside quotes.
    pub fn value(&mut self) -> Result<Value, &'static str> {
        let mut text = String::new();
        let mut length_without_spaces = 0;
        let mut ends_in_bare_word = true;

        self.skip_spaces();
        while let Some(c) = self.chars.next_if(|c| !matches!(c, '\n' | '#' | ';')) {
            match c {
                '"' => text += &self.quoted(&VALUE_ESCAPES)?,
                '\\' => text += self.unquoted_escape()?,
                _ => text.push(c),
            }

            ends_in_bare_word = c != '"' && !is_space(c);
            if !is_space(c) {
                length_without_spaces = text.len();
            }
        }
        text.truncate(length_without_spaces);

        // `ab#cd`, `ab;` and `#abcd` look like passwords that were cut short. `ab # note` and `# note` do not.
        let has_comment = self.chars.next_if(|&c| c == '#' || c == ';').is_some();
        let comment_starts_with_word = self.chars.peek().is_some_and(|c| !c.is_whitespace());
        let is_cut = has_comment && ends_in_bare_word && (comment_starts_with_word || !text.is_empty());

        Ok(Value { text: text.replace('\r', ""), is_cut })
    }

    fn skip_spaces(&mut self) {
        while self.chars.next_if(|&c| is_space(c)).is_some() {}
    }

    /// Reads what follows a backslash outside quotes: a quote, or a line break after which the value goes on.
    fn unquoted_escape(&mut self) -> Result<&'static str, &'static str> {
        self.chars.next_if_eq(&'\r');

        if self.chars.next_if_eq(&'"').is_some() {
            return Ok("\"");
        }
        if self.chars.next_if_eq(&'\n').is_some() {
            self.line += 1;
            return Ok("");
        }
        Err("a backslash outside double quotes must end the line")
    }

    /// Reads from after an opening quote to the closing one, which must be on the same line.
    fn quoted(&mut self, escapes: &[(char, char)]) -> Result<String, &'static str> {
        let mut text = String::new();

        while let Some(c) = self.chars.next_if(|&c| c != '\n') {
            match c {
                '"' => return Ok(text),
                '\\' => text.push(self.quoted_escape(escapes)?),
                _ => text.push(c),
            }
        }

        Err("a double quote is not closed")
    }

    /// Reads what follows a backslash inside quotes, and returns the character that it stands for.
    fn quoted_escape(&mut self, escapes: &[(char, char)]) -> Result<char, &'static str> {
        for (written, meaning) in escapes {
            if self.chars.next_if_eq(written).is_some() {
                return Ok(*meaning);
            }
        }
        Err("a backslash starts an escape that gcfg does not know")
    }
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r')
}
