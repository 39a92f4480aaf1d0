//! `volume probe`.

use super::subject::Subject;
use crate::cli::args::{Named, Policy};
use crate::cli::{Context, output};
use crate::config::{FormatPolicy, Volume};
use crate::duration::Wait;
use crate::storage::Observation;
use crate::storage::block::probe::Content;
use crate::storage::decide::{Action, decide};
use crate::text::size;
use anyhow::Result;

pub fn run(context: &Context, named: &Named, policy: &Policy, json: bool) -> Result<()> {
    context.require_root("reading a disk")?;
    let subject = Subject::as_configured(context, named)?;
    let volume = subject.volume.with_policy(policy.filesystem, policy.format);
    let attached = subject.locate(Wait::NONE)?;
    let observation = Observation::take(&context.host, &attached, volume.partition, false)?;
    let facts = &observation.facts;
    let is_in_place = subject.is_declared() && crate::storage::is_mounted(&context.host, &attached, &volume)?;
    let (action, reason) = match decide(facts, &volume) {
        _ if is_in_place => ("none", "it is mounted where the config says".into()),
        Ok(Action::Mount(_)) => ("mount", format!("it {}", facts.content)),
        Ok(Action::Finish(_)) => ("mount", "novanode made its filesystem, and was interrupted before using it".into()),
        Ok(Action::Format(_)) if facts.marker.is_some() => {
            ("format", "novanode began to format it, and was interrupted".into())
        }
        Ok(Action::Format(_)) => ("format", format!("it {}, and the policy is {}", facts.content, volume.format)),
        Err(refusal) => ("refuse", format!("{refusal}\n{}", refusal.advice(&subject.name, &volume))),
    };
    let formats =
        |format: FormatPolicy| matches!(decide(facts, &Volume { format, ..volume.clone() }), Ok(Action::Format(_)));
    let policies: Vec<FormatPolicy> =
        [FormatPolicy::IfBlank, FormatPolicy::IfNoSignature].into_iter().filter(|&format| formats(format)).collect();
    if json {
        return output::print_json(&serde_json::json!({
            "id": attached.id,
            "device": observation.node(),
            "size": facts.length,
            "content": facts.content.kind(),
            "filesystem": if let Content::Filesystem { kind, .. } = &facts.content { Some(kind) } else { None },
            "description": format!("it {}", facts.content),
            "policy": volume.format,
            "action": action,
            "would_format": action == "format",
            "formatted_under": policies,
            "reason": reason,
        }));
    }
    let rows = [
        ("volume", attached.id.to_string()),
        ("device", format!("{}, {}", observation.node().display(), size(facts.length))),
        ("content", format!("it {}", facts.content)),
        (
            "formatted under",
            if policies.is_empty() { "no policy".into() } else { crate::text::joined(&policies, ", ") },
        ),
        ("policy", volume.format.to_string()),
        ("action", format!("{action}: {reason}")),
    ];
    output::print(&rows.map(|(key, value)| format!("{key:17}{}\n", output::indented(&value, 17))).concat())
}
