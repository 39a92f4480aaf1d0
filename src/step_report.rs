//! What a piece of work did, or would do.

/// The result of work that ended well.
#[derive(Debug, Default)]
pub struct StepReport {
    pub changed: bool,
    pub message: String,
    pub warnings: Vec<String>,
}

impl StepReport {
    /// A report of work that changed nothing.
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// A report of work that changed something.
    pub fn changed(message: impl Into<String>) -> Self {
        Self { changed: true, ..Self::saying(message) }
    }

    /// Adds a line about one more thing that changed.
    pub fn add(&mut self, line: &str) {
        self.changed = true;
        if !self.message.is_empty() {
            self.message.push('\n');
        }
        self.message.push_str(line);
    }

    /// Turns the failure of a side job into a warning.
    pub fn warn_if_failed<T>(&mut self, result: anyhow::Result<T>) {
        if let Err(error) = result {
            self.warnings.push(format!("{error:#}"));
        }
    }

    pub fn log_warnings(&self) {
        for warning in &self.warnings {
            log::warn!("{warning}");
        }
    }
}

/// Logs the failure of a side job that has no report to go into.
pub fn log_if_failed<T>(result: anyhow::Result<T>) {
    if let Err(error) = result {
        log::warn!("{error:#}");
    }
}
