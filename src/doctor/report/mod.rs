//! The views and findings in their public form, which holds no secret and nothing that steers a terminal.

mod json;
mod masking;
mod summary;

use super::Views;
use super::finding::{Finding, Severity};
use super::volume_views::VolumeViews;
use crate::text::printable;
use serde::Serialize;
use serde_json::Value;

/// The result of a run. Serialized, it is the output of `doctor --json`.
#[derive(Serialize)]
pub struct Report {
    views: Value,
    volumes: Value,
    /// What the checks found, worst first.
    pub findings: Vec<Finding>,
    /// For a person: each view's name, and a line on it.
    #[serde(skip)]
    pub overview: [[String; 2]; 3],
    /// For a person: each volume's ID and name, and a few words from each view.
    #[serde(skip)]
    pub table: Vec<[String; 5]>,
}

impl Report {
    /// Builds the report. `subject` is the one volume that it is about, if one was named.
    pub(super) fn new(
        views: &Views,
        volumes: &[VolumeViews],
        subject: Option<&str>,
        mut findings: Vec<Finding>,
    ) -> Self {
        for finding in &mut findings {
            finding.message = printable(&finding.message);
            for line in &mut finding.evidence {
                *line = printable(line);
            }
        }

        let mut local_rows = summary::local_rows(views);
        local_rows.retain(|[_, name, ..]| subject.is_none_or(|subject| subject == name));

        Self {
            views: all_printable(json::views(views)),
            volumes: all_printable(volumes.iter().map(json::volume).collect()),
            findings,
            overview: summary::overview(views),
            table: volumes.iter().map(summary::row).chain(local_rows).collect(),
        }
    }

    /// The number of findings of this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

/// Makes every string in `value` safe to print, since many come from servers and disks.
fn all_printable(value: Value) -> Value {
    match value {
        Value::String(text) => printable(&text).into(),
        Value::Array(items) => items.into_iter().map(all_printable).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, all_printable(value))).collect(),
        other => other,
    }
}
