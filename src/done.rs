//! What a piece of work did, or would do.

#[derive(Debug, Default)]
pub struct Done {
    pub changed: bool,
    pub message: String,
    pub warnings: Vec<String>,
}

impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// One more thing that changed.
    pub fn add(&mut self, line: &str) {
        self.changed = true;
        self.message = format!("{}\n{line}", self.message);
    }
}
