//! A finding: one thing that a check has to say, with its evidence and its fix.

pub use super::kind::Kind;

use crate::storage::block::VolumeId;
use crate::text::printable;
use serde::Serialize;

/// How bad a finding is, worst first. Only an error makes doctor fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

/// Whose view is wrong, and so where the repair has to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Side {
    Node,
    Kubernetes,
    OpenStack,
    Unknown,
}

/// One thing that doctor has to say. Its fields are the public JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: Kind,
    pub severity: Severity,
    pub side: Side,
    /// The volume that it is about, if there is one and its ID is known.
    pub volume: Option<VolumeId>,
    /// What is wrong, in one sentence.
    pub message: String,
    /// The observations that show it.
    pub evidence: Vec<String>,
    /// What to do, with a step on each line.
    pub fix: String,
}

impl Finding {
    /// Starts a finding, with its kind's severity and usual side.
    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        let (severity, side) = kind.severity_and_side();
        Self {
            id: kind,
            severity,
            side,
            volume: None,
            message: message.into(),
            evidence: Vec::new(),
            fix: String::new(),
        }
    }

    /// Adds a line of evidence.
    pub(super) fn with_evidence(mut self, line: impl Into<String>) -> Self {
        self.evidence.push(line.into());
        self
    }

    /// Adds several lines of evidence.
    pub(super) fn with_evidence_lines(mut self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.evidence.extend(lines.into_iter().map(Into::into));
        self
    }

    /// Adds the next step of the fix. It is made printable here, so that outside text in it cannot add a step.
    pub(super) fn with_fix(mut self, step: impl AsRef<str>) -> Self {
        if !self.fix.is_empty() {
            self.fix.push('\n');
        }
        self.fix.push_str(&printable(step.as_ref()));
        self
    }

    /// Adds several steps of the fix.
    pub(super) fn with_fix_steps(self, steps: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        steps.into_iter().fold(self, Self::with_fix)
    }

    /// Names the volume that it is about.
    pub(super) fn about(self, volume: &VolumeId) -> Self {
        Self { volume: Some(volume.clone()), ..self }
    }

    /// Names another side than the usual one.
    pub(super) fn blaming(self, side: Side) -> Self {
        Self { side, ..self }
    }
}
