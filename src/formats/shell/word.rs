//! A word of a shell command, as the pieces that it is made of.

/// One piece of a word.
pub enum Part {
    /// Text outside quotes. Only this can be a keyword, or the name in an assignment.
    Bare(String),
    /// Text that was in quotes, or escaped.
    Quoted(String),
    /// `$NAME`, `${NAME}` or `${NAME:-fallback}`.
    Variable { name: String, fallback: Option<Word> },
    /// Something whose text only a shell could tell, with the reason.
    Unknown(&'static str),
}

/// What stands between two spaces in a command. For example, `A=x"$B"` has bare text, quoted text and a variable.
#[derive(Default)]
pub struct Word {
    pub parts: Vec<Part>,
}

/// A word of the form `NAME=value`.
pub struct Assignment<'a> {
    pub name: &'a str,
    /// The bare text right after the `=`.
    pub start_of_value: &'a str,
    pub rest_of_value: &'a [Part],
}

impl Word {
    /// The word's text, if all of it is outside quotes and needs no expanding.
    pub fn bare(&self) -> Option<&str> {
        match &self.parts[..] {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }

    /// The word's text, if it could be the name of a variable.
    pub fn variable_name(&self) -> Option<&str> {
        self.bare().filter(|text| is_name(text))
    }

    /// Whether the word is an option, such as `-x`.
    pub fn is_option(&self) -> bool {
        self.bare().is_some_and(|text| text.starts_with('-'))
    }

    /// Whether the word has the form `NAME=value`.
    pub fn is_assignment(&self) -> bool {
        self.assignment().is_some()
    }

    /// The name and the value, if the word has the form `NAME=value`.
    pub fn assignment(&self) -> Option<Assignment<'_>> {
        let [Part::Bare(first), rest_of_value @ ..] = &self.parts[..] else { return None };
        let (name, start_of_value) = first.split_once('=')?;

        if !is_name(name) {
            return None;
        }
        Some(Assignment { name, start_of_value, rest_of_value })
    }

    /// Whether a shell would take a `~` that came next for a home directory.
    pub fn would_expand_tilde(&self) -> bool {
        match self.parts.last() {
            None => true,
            Some(Part::Bare(text)) => text.ends_with(['=', ':']),
            Some(_) => false,
        }
    }

    /// Adds a part.
    pub fn push(&mut self, part: Part) {
        self.parts.push(part);
    }

    /// Adds a character from outside quotes.
    pub fn push_bare(&mut self, c: char) {
        match self.parts.last_mut() {
            Some(Part::Bare(text)) => text.push(c),
            _ => self.push(Part::Bare(c.into())),
        }
    }

    /// Adds a character that was in quotes, or escaped.
    pub fn push_quoted(&mut self, c: char) {
        match self.parts.last_mut() {
            Some(Part::Quoted(text)) => text.push(c),
            _ => self.push(Part::Quoted(c.into())),
        }
    }
}

/// Whether the text could be the name of a variable.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

/// Whether the character may stand in the name of a variable.
pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
